"""The behaviour that all builders share. `factory.py` adds what is particular to each op."""

import functools
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import tensorflow as tf

from dynops._core import _frames, _text, _tf
from dynops._core._errors import ArityError, CheckError, UnknownMemberError, UnpicklableError
from dynops._core.api.inst import Inst, graph_operations
from dynops._core.api.members import Finder, Members
from dynops._core.check.binding import Binder, pick
from dynops._core.check.styles import BUILDERS
from dynops._core.dispatch.configured import ConfiguredOp
from dynops._core.schema import attrs as attr_values
from dynops._core.schema.spec import Attr, Spec

B = TypeVar("B", bound="Builder")

_set = object.__setattr__
_PICKLE_FORMAT = 1
_PROTOS = {"tensor": _tf.TensorProto, "func": _tf.NameAttrList}


class Builder:
    """An op with some of its attrs set: an immutable value that can be called any number of times.

    `ops.X` is the subclass for the op X. It takes attrs by keyword, and has a setter for each. Calling a builder with
    the inputs gives the outputs; `build_instance` gives an Inst instead, and `build` the operation.

    >>> dot = ops.MatMul().transpose_b(True)
    >>> dot([[1, 2]], [[3, 4]]).numpy().tolist()
    [[11]]
    """

    __module__ = "dynops"
    _members = Members()
    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
        def build_instance(self, /, *args: Any, **kwargs: Any) -> Inst: ...
        def build(self, /, *args: Any, **kwargs: Any) -> Any: ...

    else:
        __getattr__ = Finder("setter or method")

    _spec: ClassVar[Spec]
    _configured: ConfiguredOp
    _controls: tuple[tf.Operation, ...]
    # The cached calls. A builder with control inputs has none, since each of its calls must enter their scope.
    _calls: dict[Any, Any]

    def __init__(self, /, *args: Any, **attrs: Any) -> None:
        if type(self) is Builder:
            raise CheckError("Builder is only a base class. Use the class of an op, such as dynops.ops.MatMul.")
        self._members(type(self))
        configured, attr_binder = _start(self._spec)
        if args:
            name = type(self).__name__
            raise ArityError(f"{name} takes attrs by keyword. Inputs go to the builder: ops.{name}()(...).")
        if attrs:
            try:
                binding = attr_binder.bind(0, attrs)
                configured = configured.with_attrs(binding.attr_names, pick(tuple(attrs.values()), binding.attrs))
            except CheckError as error:
                _frames.hide_ours(error)
                raise
        self._become(configured, ())

    @_tf.no_autograph
    def add_control_input(self: B, op: Any) -> B:
        """A new builder whose operations run after `op`: an operation, a tensor or an Inst.

        What ran eagerly has finished already, so it adds nothing.
        """
        return self._derive(self._configured, self._controls + graph_operations(self._configured.spec.name, op))

    def _derive(self: B, configured: ConfiguredOp, controls: tuple[tf.Operation, ...]) -> B:
        builder = object.__new__(type(self))
        builder._become(configured, controls)
        return builder

    def _become(self, configured: ConfiguredOp, controls: tuple[tf.Operation, ...]) -> None:
        _set(self, "_configured", configured)
        _set(self, "_controls", controls)
        _set(self, "_calls", {} if controls else configured.calls.root)

    def _key(self) -> tuple[Any, ...]:
        return self._configured.spec, tuple(self._configured.attrs.items()), frozenset(self._controls)

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, Builder) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def __copy__(self: B) -> B:
        return self

    def __deepcopy__(self: B, memo: Any) -> B:
        return self

    def __repr__(self) -> str:
        attrs = self._configured.spec.attrs
        shown = (
            f"{attrs[n].keyword}={_text.clip(attr_values.show(attrs[n], v), 200)}"
            for n, v in self._configured.attrs.items()
        )
        controls = "".join(f".add_control_input(<{op.name}>)" for op in self._controls)
        return f"ops.{type(self).__name__}({', '.join(shown)}){controls}"

    def __reduce__(self) -> tuple[Any, ...]:
        """The format: the class `dynops.ops.X` by name, and the state (1, {attr's name: plain value})."""
        spec = self._configured.spec
        if self._controls or attr_values.functions(spec, self._configured.attrs):
            held = "a control input" if self._controls else "a function"
            raise UnpicklableError(f"{spec.name}: this builder holds {held}, which cannot leave the process.")
        state = {name: _stored(value) for name, value in self._configured.attrs.items()}
        return type(self), (), (_PICKLE_FORMAT, state)

    def __setstate__(self, state: tuple[int, dict[str, Any]]) -> None:
        spec = self._spec
        version, attrs = state
        if version != _PICKLE_FORMAT:
            raise CheckError(f"{spec.name}: this pickle has format {version}, which needs a later dynops.")
        if unknown := attrs.keys() - spec.attrs.keys():
            raise CheckError(f"{spec.name}: TensorFlow {tf.__version__} has no attr {_text.brief(min(unknown))}.")
        values = [_restored(spec.attrs[name], value) for name, value in attrs.items()]
        self._become(self._configured.with_attrs(tuple(attrs), values), ())

    def __setattr__(self, name: str, value: Any) -> None:
        raise UnknownMemberError(f"A builder is immutable. Its setters return a new one: builder.{name}(value).")


@functools.cache  # bounded by the number of ops; completion makes most classes, and few are ever called
def _start(spec: Spec) -> tuple[ConfiguredOp, Binder]:
    """The op with no attr set, and the parameters of its constructor."""
    return ConfiguredOp(Binder(spec, spec.inputs, len(spec.inputs)), BUILDERS), Binder(spec, spec.attrs.values(), 0)


def _stored(value: Any) -> Any:
    """The normal form of attr values is plain data already, except for dtypes."""
    if isinstance(value, tuple):
        return tuple(map(_stored, value))
    return value.name if isinstance(value, tf.DType) else value


def _restored(attr: Attr, value: Any) -> Any:
    """A stored value as a setter takes it. None here is a shape of unknown rank, and must not unset the attr."""
    if attr.kind == "shape":
        restore = tf.TensorShape
    elif attr.kind in _PROTOS:
        restore = _PROTOS[attr.kind].FromString
    else:
        return value
    return list(map(restore, value)) if attr.is_list else restore(value)
