"""`raw_ops.X`: a function with the parameters of `tf.raw_ops.X`, on the builders' machinery."""

import importlib
import inspect
import types
from collections.abc import Callable
from typing import Any

from dynops._core._text import python_name
from dynops._core._tf import no_autograph
from dynops._core.api import help
from dynops._core.api.call import new_method
from dynops._core.check.binding import Binder
from dynops._core.check.styles import RAW_OPS, CallStyle
from dynops._core.dispatch.configured import ConfiguredOp
from dynops._core.schema import registry
from dynops._core.schema.spec import Spec

_made: dict[tuple[Spec, CallStyle], Callable[..., Any]] = {}


def named(name: str, style: CallStyle = RAW_OPS) -> Callable[..., Any]:
    """The function that `raw_ops.<name>` stands for."""
    spec = registry.get(name)
    return _made.get((spec, style)) or _made.setdefault((spec, style), _function(spec, style))


def _wrapper_defaults(spec: Spec) -> dict[str, Any]:
    """The defaults of TensorFlow's wrapper, a few of which are not the OpDef's."""
    optional = [attr for attr in spec.explicit_attrs if attr.default is not None]
    defaults = zip(optional, (spec.wrapper and spec.wrapper.__defaults__) or ())
    return {attr.name: value for attr, value in defaults if attr.type in ("bool", "int", "float", "string")}


class _RawBuilder:
    """What a raw_ops function is bound to: a lenient builder whose calls take attrs too."""

    def __init__(self, spec: Spec, style: CallStyle) -> None:
        required = len(spec.inputs) + sum(attr.default is None for attr in spec.explicit_attrs)
        binder = Binder(spec, (*spec.inputs, *spec.explicit_attrs), required)
        defaults = _wrapper_defaults(spec)
        self._configured = ConfiguredOp(binder, style).with_attrs(tuple(defaults), list(defaults.values()))
        self._controls = ()
        self._calls = self._configured.calls.root

    def __repr__(self) -> str:
        return "dynops.raw_ops"

    def __deepcopy__(self, memo: Any) -> "_RawBuilder":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A bound method is pickled as getattr(its object, its name), so this stands for the module."""
        return importlib.import_module, ("dynops.raw_ops",)


def _function(spec: Spec, style: CallStyle) -> Callable[..., Any]:
    builder = _RawBuilder(spec, style)
    function: Any = no_autograph(new_method(None))
    attrs = help.attr_parameters(
        spec.explicit_attrs, inspect.Parameter.POSITIONAL_OR_KEYWORD, builder._configured.attrs
    )
    function.__name__ = function.__qualname__ = python_name(spec.name)
    function.__module__ = "dynops.raw_ops"
    # A function's docstring cannot wait until it is read, and a call must not load the examples.
    role = (
        f"Checks the arguments, then runs the op or adds it to a graph. help(ops.{function.__name__}) has any example."
    )
    function.__doc__ = help.op_doc(spec, role)
    function.__annotations__ = {}
    function.__signature__ = inspect.Signature([help.SELF, *help.inputs(spec), *attrs, help.NAME])
    # `copy.copy` looks a method up on its object.
    return vars(builder).setdefault(function.__name__, types.MethodType(function, builder))
