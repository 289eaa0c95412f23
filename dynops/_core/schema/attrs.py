"""Attr values: checked, put in one normal form, and turned into what TensorFlow takes.

The normal form is hashable. By kind: bytes, int, float, bool, tf.DType, a tuple of dimensions (None
for an unknown rank), a serialised TensorProto, and for a func the function itself or a serialised
NameAttrList. A list is a tuple of these.
"""

import array
import functools
import math
import numbers
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from typeguard import TypeCheckError, check_type

from dynops._core import _text, _tf
from dynops._core._errors import AttrError, DTypeError
from dynops._core.schema import records, registry
from dynops._core.schema.spec import Attr, Spec

_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}  # other kinds name their own field
_EXPECTED = {
    "string": "a string",
    "int": "an int",
    "float": "a float",
    "bool": "a bool",
    "type": "a dtype",
    "shape": "a shape",
    "tensor": "a TensorProto or a constant value",
    "func": "a concrete function, a function's name or, for a builder, a Python function",
}
_INT64 = range(-(2**63), 2**63)
ATOMS = frozenset({bool, int, str, bytes, type(None)})
_FEW = 4
UNKEYED = object()


def _string(value: Any) -> bytes:
    return bytes(tf.compat.as_bytes(check_type(value, str | bytes)))


def _int(value: Any) -> int:
    if isinstance(value, bool):
        raise TypeError
    return int(check_type(value, numbers.Integral))


def _any_int(value: Any) -> int:
    """tf.raw_ops takes whatever int() takes, except text. Of that, this takes what int() leaves as it is."""
    if isinstance(value, str | bytes) or (isinstance(value, numbers.Number) and value != int(value)):  # type: ignore[call-overload]
        raise TypeError
    return int(value)


def _float(value: Any) -> float:
    if isinstance(value, bool):
        raise TypeError
    return _any_float(value)


def _any_float(value: Any) -> float:
    return float(check_type(value, numbers.Real))


def _bool(value: Any) -> bool:
    return bool(check_type(value, bool))


def _dtype(value: Any) -> tf.DType:
    if value is None or isinstance(value, bool | float):  # as_dtype would take True or 1.0 for float32
        raise TypeError
    return tf.as_dtype(value).base_dtype


def _shape(value: Any) -> tuple[int | None, ...] | None:
    if isinstance(value, str | bytes):
        raise TypeError
    if isinstance(value, list | tuple):
        value = [None if size == -1 else size for size in value]
    shape = tf.TensorShape(value)
    if shape.rank is None:
        return None
    if any(size >= _INT64.stop for size in shape.as_list() if size):
        raise OverflowError
    return tuple(shape.as_list())


def _tensor(value: Any) -> bytes:
    return bytes(tf.make_tensor_proto(value).SerializeToString(deterministic=True))


def _any_tensor(value: Any) -> bytes:
    """tf.raw_ops reads a str as a TensorProto in text format."""
    return _tensor(text_format.Parse(value, _tf.TensorProto()) if isinstance(value, str) else value)


def _concrete(value: Any) -> Any:
    if isinstance(value, str | bytes):
        value = _tf.NameAttrList(name=value)
    if isinstance(value, _tf.NameAttrList):
        return value.SerializeToString(deterministic=True)
    if getattr(value, "input_signature", None) is not None:
        value = value.get_concrete_function()
    if not hasattr(value, "add_to_graph"):
        raise TypeError
    return value


def _func(value: Any) -> Any:
    """A builder traces a Python function when it knows the inputs."""
    return value if is_plain(value) else _concrete(value)


def is_plain(function: Any) -> bool:
    is_traced = hasattr(function, "add_to_graph") or getattr(function, "input_signature", None) is not None
    return callable(function) and isinstance(function, Hashable) and not is_traced


Readers = Mapping[str, Callable[[Any], Any]]
"""By kind, what takes one given value to its normal form."""

EXACT: dict[str, Callable[[Any], Any]] = {
    "string": _string,
    "int": _int,
    "float": _float,
    "bool": _bool,
    "type": _dtype,
    "shape": _shape,
    "tensor": _tensor,
    "func": _func,
}
LENIENT = EXACT | {"int": _any_int, "float": _any_float, "tensor": _any_tensor, "func": _concrete}
_BAD_VALUE = (TypeCheckError, TypeError, ValueError, OverflowError, text_format.ParseError)


def normalise(spec: Spec, attr: Attr, value: Any, readers: Readers) -> Any:
    """Checks a value given for an attr."""
    convert = readers[attr.kind]

    def one(item: Any, label: str) -> Any:
        if attr.kind != "tensor" and isinstance(item, _tf.EagerTensor | np.ndarray | np.generic):
            item = np.asarray(item).tolist()
        try:
            normal = convert(item)
        except _BAD_VALUE:
            raise _wrong_kind(spec, attr, label, _EXPECTED[attr.kind], item) from None
        _check_item(spec, attr, normal, label)
        return normal

    label = f"attr '{attr.keyword}'"
    if not attr.is_list:
        return one(value, label)
    is_array = isinstance(value, np.ndarray | _tf.EagerTensor) and len(value.shape) > 0
    if isinstance(value, str | bytes) or not (is_array or isinstance(value, Sequence | tf.TensorShape)):
        raise _wrong_kind(spec, attr, label, f"a {attr.type}", value)
    if attr.minimum is not None and len(value) < attr.minimum:
        need = _text.count(attr.minimum, "entry")
        raise AttrError(f"{spec.name}: {label} must have at least {need}, but has {len(value)}.")
    return tuple(one(item, f"entry {index} of {label}") for index, item in enumerate(value))


def as_it_ran(attr: Attr, value: Any) -> Any:
    """The normal form of a value that the runtime has taken."""
    convert = (LENIENT | {"bool": bool, "int": int})[attr.kind]
    return tuple(map(convert, value)) if attr.is_list else convert(value)


def _wrong_kind(spec: Spec, attr: Attr, label: str, expected: str, value: Any) -> AttrError:
    got, advice = _text.brief(value), ""
    if tf.is_tensor(value):
        got = "a tensor" if tf.is_symbolic_tensor(value) else f"a {type(value).__name__} of shape {value.shape}"
        advice = _ops_with_it_as_input(spec, attr)
    return AttrError(f"{spec.name}: {label} must be {expected}, not {got}.{advice}")


def _ops_with_it_as_input(spec: Spec, attr: Attr) -> str:
    """Which ops take an attr as an input: the first other version that does, and those in the record."""
    others = (other for other in registry.versions(spec) if attr.name in (arg.name for arg in other.inputs))
    found = [(other.name, attr.name) for other in others][:1]
    recorded = records.docs(spec.name).attrs_as_inputs
    found += [(op, taken_as) for name, op, taken_as in recorded if name == attr.name and registry.known(op)]
    return "".join(
        f" {op} takes it as {'an input' if name == attr.name else f'the input {name!r}'}." for op, name in found
    )


def flat_for_eager(spec: Spec, attrs: Mapping[str, Any], names: Iterable[str]) -> tuple[Any, ...]:
    """Some of the attrs as the eager runtime takes them: a name, its value, the next name, and so on."""
    return tuple(item for name in names for item in (name, to_eager(spec.attrs[name], attrs[name])))


def _check_item(spec: Spec, attr: Attr, value: Any, label: str) -> None:
    if attr.kind == "int":
        if value not in _INT64:
            raise AttrError(f"{spec.name}: {label} must fit in 64 bits.")
        if not attr.is_list and attr.minimum is not None and value < attr.minimum:
            raise AttrError(f"{spec.name}: {label} must be at least {attr.minimum}, not {value}.")
    elif attr.allowed and (value.as_datatype_enum if attr.kind == "type" else value) not in attr.allowed:
        if attr.kind == "type":
            raise DTypeError(f"{spec.name}: {label} must be {_text.listing(choices(attr.allowed))}, not {value.name}.")
        raise _wrong_string(spec, label, [item.decode() for item in attr.allowed], value)


def check_known(spec: Spec, attr: Attr, value: Any) -> None:
    """Checks a string attr against the values that the op's record lists."""
    known = records.of(spec.name).checks.strings.get(attr.name)
    if known is None:
        return
    for item in value if attr.is_list else [value]:
        if (item.lower() if known.any_case else item) not in map(str.encode, known.values):
            raise _wrong_string(spec, f"attr '{attr.keyword}'", known.values, item).only_ours()


def _wrong_string(spec: Spec, label: str, allowed: Sequence[str], value: bytes) -> AttrError:
    got, hint = _text.brief(_item_plain("string", value)), _text.suggestion(value.decode(errors="replace"), allowed)
    return AttrError(f"{spec.name}: {label} must be {_text.listing(map(repr, allowed))}, not {got}.{hint}")


@functools.cache  # bounded by the number of ops
def choices(allowed: tuple[Any, ...]) -> tuple[str, ...]:
    """An attr's allowed values, as they are shown to users."""
    shown = (repr(_item_plain("string", v)) if isinstance(v, bytes) else tf.as_dtype(v).name for v in allowed)
    return tuple(dict.fromkeys(shown))


def _each(attr: Attr, convert: Callable[[str, Any], Any], value: Any) -> Any:
    return [convert(attr.kind, item) for item in value] if attr.is_list else convert(attr.kind, value)


def field(attr: Attr) -> str:
    """The field of an AttrValue that holds this attr's value."""
    return "list" if attr.is_list else _FIELDS.get(attr.kind, attr.kind)


def _field(attr: Attr, proto: Any) -> Any:
    return getattr(proto.list if attr.is_list else proto, _FIELDS.get(attr.kind, attr.kind))


def from_proto(attr: Attr, proto: Any) -> Any:
    """The normal form of an AttrValue."""
    value = _each(attr, _item_from_proto, _field(attr, proto))
    return tuple(value) if attr.is_list else value


def _item_from_proto(kind: str, item: Any) -> Any:
    return item if kind in _FIELDS else EXACT[kind](item)


def to_proto(attr: Attr, value: Any) -> Any:
    """The AttrValue of a value in normal form."""
    content = {_FIELDS.get(attr.kind, attr.kind): _each(attr, _item_to_proto, value)}
    return _tf.AttrValue(list=_tf.AttrValue.ListValue(**content)) if attr.is_list else _tf.AttrValue(**content)


def _item_to_proto(kind: str, item: Any) -> Any:
    if kind == "type":
        return item.as_datatype_enum
    if kind == "shape":
        return tf.TensorShape(item).as_proto()
    if kind == "tensor":
        return _tf.TensorProto.FromString(item)
    if kind == "func" and isinstance(item, bytes):
        return _tf.NameAttrList.FromString(item)
    if kind == "func":
        return _tf.function_reference(item)
    return item


def to_eager(attr: Attr, value: Any) -> Any:
    """What the eager runtime, and gradient functions after it, take for a value in normal form."""
    if attr.type == "shape" and value is None:
        return tf.TensorShape(None)  # the runtime would take None for the default
    return _each(attr, _item_to_eager, value)


def _item_to_eager(kind: str, item: Any) -> Any:
    if kind == "shape":
        return None if item is None else list(item)
    return item if kind == "func" and not isinstance(item, bytes) else _item_to_proto(kind, item)


def as_get_attr(attr: Attr, value: Any) -> Any:
    """What `tf.Operation.get_attr` would return for a value in normal form."""
    stored = _field(attr, to_proto(attr, value))
    return _each(attr, lambda kind, item: tf.as_dtype(item) if kind == "type" else item, stored)


def plain(attr: Attr, value: Any) -> Any:
    """A value in normal form as a user would write it; `normalise` takes it back."""
    return _each(attr, _item_plain, value)


def _item_plain(kind: str, item: Any) -> Any:
    if kind == "string":
        text = item.decode(errors="replace")
        return text if text.encode() == item else item
    return item if kind == "type" else _item_to_eager(kind, item)


def given(attr: Attr, value: Any) -> Any:
    """As `plain`, but with shapes as TensorShapes, since None for a whole attr would unset it."""
    return _each(attr, lambda kind, item: tf.TensorShape(item) if kind == "shape" else _item_plain(kind, item), value)


def show(attr: Attr, value: Any) -> str:
    """A value in normal form as Python source, as far as it has one."""
    shown = _each(attr, _item_show, value)
    return f"[{', '.join(shown)}]" if attr.is_list else str(shown)


def _item_show(kind: str, item: Any) -> str:
    item = _item_plain(kind, item)
    if kind == "tensor":
        return f"<{tf.as_dtype(item.dtype).name} tensor of shape {tf.TensorShape(item.tensor_shape)}>"
    if kind == "func":
        name = getattr(item, "__name__", type(item).__name__) if is_plain(item) else tf.compat.as_str(item.name)
        return f"<function {_text.printable(name)}>"
    if kind == "float" and not math.isfinite(item):
        return f'float("{item}")'
    if kind == "float" and float(np.float32(np.clip(item, -3e38, 3e38))) == item:
        return repr(float(str(np.float32(item))))  # 0.2, not the 0.20000000298 that an OpDef holds
    return repr(item)


def functions(spec: Spec, values: dict[str, Any]) -> list[Any]:
    """The function objects among attr values. A graph must hold them before a node can name them."""
    found: list[Any] = []
    for name, value in values.items():
        if (attr := spec.attrs[name]).kind == "func":
            found += value if attr.is_list else [value]
    return [function for function in found if not isinstance(function, bytes)]


def weight(values: dict[str, Any]) -> int:
    """The total length of the lists and strings among attr values, for the cache."""
    return sum(len(value) for value in values.values() if isinstance(value, tuple | bytes))


def reader(attr: Attr, kind: type) -> Callable[[Any], Any]:
    """As `token`, but quicker, for the values of one type that raw_ops is given."""
    if kind in (list, tuple):
        # Items that are equal are the same int, or the same string.
        if attr.type in ("list(int)", "list(string)"):
            return tuple
        return _dtype_enums if attr.kind == "type" else token
    return _tf.enum_of_dtype if kind is tf.DType else token


def _dtype_enums(items: Any) -> Any:
    try:
        return (*map(_tf.enum_of_dtype, items),)
    except AttributeError:
        return token(items)


def token(value: Any) -> Any:
    """A cache key for a value that is not checked yet; UNKEYED if no cache may hold it, as with a function.

    It tells apart values that Python calls equal and TensorFlow does not, such as 1, 1.0 and True.
    """
    kind = type(value)
    if kind in ATOMS:
        return kind, value
    if kind is list or isinstance(value, list | tuple):
        return _list_token(value)
    if kind is tf.DType:
        return kind, _tf.enum_of_dtype(value)
    if kind is float:
        return kind, value.hex()
    if kind is type or isinstance(value, np.dtype):
        return kind, value
    if kind is tf.TensorShape:
        return kind, None if value.rank is None else tuple(value.as_list())
    if kind is _tf.TensorShapeProto:
        return kind, value.SerializeToString()
    return (kind, value.tobytes()) if isinstance(value, np.generic) else UNKEYED


def _list_token(value: Sequence[Any]) -> Any:
    if len(value) > _FEW:  # so keep the loop in C
        kinds = set(map(type, value))
        if len(kinds) == 1 and kinds <= ATOMS:
            return list, *kinds, tuple(value)
        if kinds == {float}:
            return list, float, array.array("d", value).tobytes()
    items: list[Any] = [list]
    for item in value:
        key = item if type(item) is int else token(item)
        if key is UNKEYED:
            return UNKEYED
        items.append(key)
    return tuple(items)
