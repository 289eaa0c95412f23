"""`raw_ops.X`: a function with the parameters of `tf.raw_ops.X`, on the builders' machinery."""

import importlib
import inspect
import types
from collections.abc import Callable
from typing import Any

from dynops import _help, _registry, _spec
from dynops._binding import Binder
from dynops._call import entry
from dynops._inst import untraced
from dynops._site import Site
from dynops._spec import Spec

_made: dict[Spec, Callable[..., Any]] = {}


def named(name: str) -> Callable[..., Any]:
    """The function that `raw_ops.<name>` stands for."""
    spec = _registry.get(name)
    return _made.get(spec) or _made.setdefault(spec, _function(spec))


def _wrapper_defaults(spec: Spec) -> dict[str, Any]:
    """The defaults of TensorFlow's wrapper, a few of which are not the OpDef's."""
    optional = [attr for attr in spec.explicit_attrs if attr.default is not None]
    defaults = zip(optional, (spec.wrapper and spec.wrapper.__defaults__) or ())
    return {attr.name: value for attr, value in defaults if attr.type in ("bool", "int", "float", "string")}


class _RawBuilder:
    """What a raw_ops function is bound to: a lenient builder whose calls take attrs too."""

    def __init__(self, spec: Spec) -> None:
        required = len(spec.inputs) + sum(attr.default is None for attr in spec.explicit_attrs)
        binder = Binder(spec, (*spec.inputs, *spec.explicit_attrs), required)
        defaults = _wrapper_defaults(spec)
        self._site = Site(binder, {}, strict=False).with_attrs(tuple(defaults), list(defaults.values()))
        self._controls = ()

    def __repr__(self) -> str:
        return "dynops.raw_ops"

    def __deepcopy__(self, memo: Any) -> "_RawBuilder":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A bound method is pickled as getattr(its object, its name), so this stands for the module."""
        return importlib.import_module, ("dynops.raw_ops",)


def _function(spec: Spec) -> Callable[..., Any]:
    builder, function = _RawBuilder(spec), untraced(entry(None))
    attrs = _help.attr_parameters(spec.explicit_attrs, inspect.Parameter.POSITIONAL_OR_KEYWORD, builder._site.attrs)
    function.__name__ = function.__qualname__ = _spec.python_name(spec.name)
    function.__module__ = "dynops.raw_ops"
    function.__doc__ = _help.op_doc(spec, "Checks the arguments, then runs the op or adds it to a graph.")
    function.__annotations__ = {}
    function.__signature__ = inspect.Signature([_help.SELF, *_help.inputs(spec), *attrs, _help.NAME])
    # `copy.copy` looks a method up on its object.
    return vars(builder).setdefault(function.__name__, types.MethodType(function, builder))
