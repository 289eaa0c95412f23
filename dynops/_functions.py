"""`raw_ops.X`: a function with the parameters of `tf.raw_ops.X`, on the builders' machinery."""

import inspect
from collections.abc import Callable
from typing import Any

from dynops import _help, _registry, _spec
from dynops._binding import Binder
from dynops._call import call
from dynops._inst import untraced
from dynops._site import Site
from dynops._spec import Spec

_made: dict[Spec, Callable[..., Any]] = {}


def named(name: str) -> Callable[..., Any]:
    """The function that `raw_ops.<name>` stands for."""
    spec = _registry.get(name)
    return _made.get(spec) or _made.setdefault(spec, _function(spec))


def _root(spec: Spec) -> Site:
    """The site with the defaults of TensorFlow's wrapper, a few of which are not the OpDef's."""
    site = Site(spec, {}, strict=False)
    optional = [attr for attr in spec.explicit_attrs if attr.default is not None]
    defaults = zip(optional, (spec.wrapper and spec.wrapper.__defaults__) or ())
    plain = {attr.name: value for attr, value in defaults if attr.type in ("bool", "int", "float", "string")}
    return site.with_attrs(tuple(plain), list(plain.values()))


def _function(spec: Spec) -> Callable[..., Any]:
    root = _root(spec)
    required = len(spec.inputs) + sum(attr.default is None for attr in spec.explicit_attrs)
    binder = Binder(spec, (*spec.inputs, *spec.explicit_attrs), required)
    forms = binder.forms

    def function(*args: Any, name: str | None = None, **kwargs: Any) -> Any:
        inputs, attr_names, attrs = forms.get((len(args), *kwargs)) or binder.form(len(args), kwargs)
        values = (*args, *kwargs.values())
        return call(root.with_attrs(attr_names, attrs(values)) if attr_names else root, inputs(values), name)

    attrs = _help.attr_parameters(spec.explicit_attrs, inspect.Parameter.POSITIONAL_OR_KEYWORD, root.attrs)
    function.__name__ = function.__qualname__ = _spec.python_name(spec.name)
    function.__module__ = "dynops.raw_ops"
    function.__doc__ = _help.op_doc(spec, "Checks the arguments, then runs the op or adds it to a graph.")
    function.__annotations__ = {}
    vars(function)["__signature__"] = inspect.Signature([*_help.inputs(spec), *attrs, _help.NAME])
    return untraced(function)
