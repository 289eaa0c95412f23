"""The path under which a call's step is kept in a trie. `_call.py` walks it on each later call.

The keywords come first. Each value then leads two levels down: by its Python type, and by what a
function chosen for that type and parameter makes of it. For the usual types that function is written
in C, so the walk runs no other Python code. A list's items are walked in the same way.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from dynops import _attrs, _tf, _values
from dynops._cache import END, Path
from dynops._spec import Arg, Attr

Parameter = Arg | Attr | None  # None for `name` and `scope`

# With the type, each of these tells as much as `_values.token` or `_attrs.token` does.
_dtype_enum = operator.attrgetter("_dtype._type_enum")
_OF_INPUTS: dict[type, Callable[[Any], Any]] = {
    _tf.EagerTensor: _tf.datatype_enum,
    _tf.SymbolicTensor: _dtype_enum,
    _tf.ResourceVariable: _dtype_enum,
    int: _values.INT32_RANGE.__contains__,
    **dict.fromkeys((float, bool, str, bytes), type),
}
_OF_ATTRS: dict[type, Callable[[Any], Any]] = {
    tf.DType: operator.attrgetter("_type_enum"),
    int: operator.index,
    float: float.hex,
    bool: operator.truth,
    str: str,
    bytes: bytes,
    type(None): type,
}
_skip = operator.is_  # takes the two arguments of list.append, and does nothing


def path(keywords: Sequence[str], parameters: Sequence[Parameter], values: Sequence[Any]) -> Path | None:
    """The path for these values, the last of which came by keyword. None if no cache may hold one of them.

    The notes for a type are its key function, or None for a list, and what adds a value to the flat inputs.
    """
    positional = len(values) - len(keywords)
    found: Path = [(positional, None)] if positional and keywords else []
    found += [(keyword, None) for keyword in keywords]
    for parameter, value in zip(parameters, values):
        is_list = _is_walked(parameter, value)
        add: Any = (list.extend if is_list else list.append) if isinstance(parameter, Arg) else _skip
        if is_list:
            found.append((type(value), (None, add)))
            for item in value:
                found += _two_levels(parameter, item)
            found.append((END, None))
        else:
            found += _two_levels(parameter, value, add)
    return None if any(key is _attrs.UNKEYED for key, _ in found) else found


def _is_walked(parameter: Parameter, value: Any) -> bool:
    """Whether a value is a list to take item by item. Lists of floats or strings may be data, too long for that."""
    if isinstance(parameter, Attr):
        return parameter.kind in ("int", "type", "shape") and isinstance(value, list | tuple)
    return parameter is not None and parameter.is_list


def _two_levels(parameter: Parameter, value: Any, *notes: Any) -> Iterator[tuple[Any, Any]]:
    kind = type(value)
    functions, general = (_OF_INPUTS, _values.token) if isinstance(parameter, Arg) else (_OF_ATTRS, _attrs.token)
    key = type if parameter is None else functions.get(kind, general)
    yield kind, (key, *notes)
    yield key(value), None


def order(args: Sequence[Arg], positions: Sequence[int], inputs: Sequence[Any]) -> list[int] | None:
    """Where the walk puts each flat input, for inputs given at these positions; None if they are in order."""
    if list(positions) == sorted(positions):
        return None
    given_at = [at for arg, at, value in zip(args, positions, inputs) for _ in (value if arg.is_list else [value])]
    walked = sorted(range(len(given_at)), key=given_at.__getitem__)
    return sorted(range(len(walked)), key=walked.__getitem__)
