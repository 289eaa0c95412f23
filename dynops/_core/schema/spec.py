"""An OpDef as plain immutable data. Flat offsets are computed here and nowhere else."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from dynops._core import _tf
from dynops._core._text import python_name

Shape = Sequence[int | None] | None
Span = int | slice
"""Where an argument lies among an operation's flat inputs or outputs: a slice if it is a list."""


class Arg(NamedTuple):
    """An input or output."""

    name: str  # in the OpDef
    keyword: str  # in Python; tf.raw_ops renames a few
    dtype: int  # the enum of a fixed dtype, or 0
    type_attr: str
    number_attr: str
    type_list_attr: str
    is_ref: bool
    is_list: bool

    @property
    def dtype_attr(self) -> str:
        """The attr that holds its dtype or dtypes; "" if the OpDef fixes them."""
        return self.type_attr or self.type_list_attr

    @property
    def length_attr(self) -> str:
        """The attr that tells how long a list is; "" for one tensor."""
        return self.number_attr or self.type_list_attr


class Attr(NamedTuple):
    """An attr."""

    name: str
    keyword: str
    kind: str  # of the value or, in a list, of each item: "int", "type", ...
    is_list: bool
    default: Any  # an AttrValue, or None
    minimum: int | None  # of an int, or of a list's length
    allowed: tuple[Any, ...]  # dtype enums or byte strings; empty if anything goes
    inferred: bool  # from the inputs

    @property
    def type(self) -> str:
        return f"list({self.kind})" if self.is_list else self.kind


@dataclasses.dataclass(frozen=True, eq=False)
class Spec:
    """One op."""

    name: str
    op_def: Any
    attrs: Mapping[str, Attr]
    explicit_attrs: tuple[Attr, ...]  # those not inferred, required ones first, as in tf.raw_ops
    wrapper: Callable[..., Any] | None  # TensorFlow's generated function, if tf.raw_ops has one
    _renamed: Mapping[str, str]

    # `ops.<TAB>` parses every op, and reads neither of these.
    @functools.cached_property
    def inputs(self) -> tuple[Arg, ...]:
        return self._args(self.op_def.input_arg)

    @functools.cached_property
    def outputs(self) -> tuple[Arg, ...]:
        return self._args(self.op_def.output_arg)

    def _args(self, arg_defs: Iterable[Any]) -> tuple[Arg, ...]:
        return tuple(_arg(d, self._renamed.get(d.name, d.name)) for d in arg_defs)

    @property
    def is_stateful(self) -> bool:
        return bool(self.op_def.is_stateful)

    @property
    def has_tensor_attr(self) -> bool:
        return any(attr.kind == "tensor" for attr in self.attrs.values())

    @property
    def holds_objects(self) -> bool:
        """Whether an attr is a function or a tensor, which no shared cache may keep alive."""
        return any(attr.kind in ("func", "tensor") for attr in self.attrs.values())

    @property
    def ref_args(self) -> list[Arg]:
        return [arg for arg in (*self.inputs, *self.outputs) if arg.is_ref]

    @property
    def removal(self) -> str | None:
        """TensorFlow's explanation, if it has removed this op."""
        deprecation = self.op_def.deprecation
        return deprecation.explanation if 0 < deprecation.version <= tf.version.GRAPH_DEF_VERSION else None


def parse(op_def: _tf.OpDef, wrapper: Callable[..., Any] | None) -> Spec:
    """Reads an OpDef. Only the wrapper's parameters tell which arguments tf.raw_ops renames."""
    input_defs, attr_defs = list(op_def.input_arg), list(op_def.attr)
    inferred = {name for a in input_defs for name in (a.type_attr, a.number_attr, a.type_list_attr)}
    explicit = sorted((a for a in attr_defs if a.name not in inferred), key=lambda a: a.HasField("default_value"))
    renamed = {}
    if wrapper is not None:
        parameters = wrapper.__code__.co_varnames[: wrapper.__code__.co_argcount - 1]
        if len(parameters) == len(input_defs) + len(explicit):
            renamed = dict(zip([d.name for d in (*input_defs, *explicit)], parameters))

    attrs = {d.name: _attr(d.SerializeToString(), renamed.get(d.name, d.name), d.name in inferred) for d in attr_defs}
    return Spec(op_def.name, op_def, attrs, tuple(attrs[d.name] for d in explicit), wrapper, renamed)


def _arg(d: Any, word: str) -> Arg:
    number, types = d.number_attr, d.type_list_attr
    return Arg(d.name, python_name(word), d.type, d.type_attr, number, types, d.is_ref, bool(number or types))


@functools.cache  # most attrs are declared alike in many ops; it is bounded by the registry
def _attr(serialised: bytes, word: str, inferred: bool) -> Attr:
    d = _tf.OpDef.AttrDef.FromString(serialised)
    allowed = d.allowed_values.list if d.HasField("allowed_values") else None
    return Attr(
        d.name,
        python_name(word),
        d.type.removeprefix("list(").removesuffix(")"),
        d.type.startswith("list("),
        d.default_value if d.HasField("default_value") else None,
        d.minimum if d.has_minimum else None,
        tuple(allowed.type or allowed.s) if allowed else (),
        inferred,
    )


def spellings(item: Arg | Attr) -> tuple[str, ...]:
    """The Python names of an argument or attr: that of tf.raw_ops, then the OpDef's if it differs."""
    own = python_name(item.name)
    return (own,) if own == item.keyword else (item.keyword, own)


def length(arg: Arg, attrs: Mapping[str, Any]) -> int:
    """How many tensors an argument has, given the values of the op's attrs."""
    if arg.number_attr:
        return int(attrs[arg.number_attr])
    return len(attrs[arg.type_list_attr]) if arg.type_list_attr else 1


def spans(args: Iterable[Arg], attrs: Mapping[str, Any]) -> tuple[Span, ...]:
    """Where each of the arguments lies in their flat list of tensors."""
    found: list[Span] = []
    start = 0
    for arg in args:
        stop = start + length(arg, attrs)
        found.append(slice(start, stop) if arg.is_list else start)
        start = stop
    return tuple(found)


def flat_dtypes(args: Iterable[Arg], attrs: Mapping[str, Any]) -> list[tf.DType]:
    """The dtype of each tensor of the arguments."""
    found: list[tf.DType] = []
    for arg in args:
        if arg.type_list_attr:
            found += attrs[arg.type_list_attr]
        else:
            found += [attrs[arg.type_attr] if arg.type_attr else tf.as_dtype(arg.dtype)] * length(arg, attrs)
    return found


def flatten(args: Iterable[Arg], grouped: Iterable[Any]) -> list[Any]:
    """One item for each tensor, from one item or list for each argument."""
    flat: list[Any] = []
    for arg, item in zip(args, grouped):
        if arg.is_list:
            flat += item
        else:
            flat.append(item)
    return flat


def group(where: Iterable[Span], flat: Sequence[Any]) -> list[Any]:
    """The inverse of `flatten`."""
    return [flat[span] for span in where]


def show_shape(shape: Shape) -> str:
    return "<unknown>" if shape is None else str(list(shape))
