"""`ops.X` and `ops.XInst`, made from the op's Spec with `type()` and closures."""

import inspect
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from dynops import _help, _registry, _spec
from dynops._binding import Binder
from dynops._builder import Builder
from dynops._call import entry
from dynops._inst import Input, Inst, untraced
from dynops._site import Site
from dynops._spec import Arg, Attr, Spec

_MODULE = "dynops.ops"
_NO_ARGUMENTS = inspect.Signature([_help.SELF])
_ONE_VALUE = inspect.Signature([_help.SELF, _help.VALUE])
_ONE_OP = inspect.Signature([_help.SELF, _help.VALUE.replace(name="op")])

_made: dict[Spec, tuple[type[Builder], type[Inst]]] = {}


def named(name: str) -> type:
    """The class that `ops.<name>` stands for."""
    op = name.removesuffix("Inst")
    for look_up in (_registry.known, _registry.find):  # the second reads the whole registry again
        if spec := look_up(name):
            return classes(spec)[0]
        if op != name and (spec := look_up(op)):
            return classes(spec)[1]
    raise _registry.unknown(op, name.removeprefix(op))


def classes(spec: Spec) -> tuple[type[Builder], type[Inst]]:
    """The op's two classes. Of threads that race to make them, all get the first one's."""
    if spec not in _made:
        inst = _inst_class(spec)
        _made.setdefault(spec, (_builder_class(spec, inst), inst))
    return _made[spec]


def _add(owner: type, name: str, method: Any, doc: str, signature: inspect.Signature, returns: Any) -> None:
    """Makes `method` a member that `help` and every completer can read."""
    method.__name__, method.__qualname__, method.__module__ = name, f"{owner.__name__}.{name}", _MODULE
    method.__doc__ = doc
    # To follow a chain, jedi reads the annotations and IPython's own completer the signature.
    method.__annotations__ = {} if returns is None else {"return": returns}
    method.__signature__ = signature if returns is None else signature.replace(return_annotation=returns)
    setattr(owner, name, untraced(method))


def _inst_class(spec: Spec) -> type[Inst]:
    name = _spec.python_name(spec.name)
    role = f"The result of ops.{name}().build_instance(...), with an accessor for each input and output."
    doc = _help.Lazy(lambda: _help.op_doc(spec, role))
    cls = type(name + "Inst", (Inst,), {"__slots__": (), "__module__": _MODULE, "__doc__": doc})

    def add(arg: Arg, read: Callable[[Inst, int], Any], position: int, what: str, returns: Any) -> None:
        doc = f"The {what} {_help.arg_line(spec, arg)}"
        for keyword in _spec.spellings(arg):
            _add(
                cls,
                keyword,
                lambda self: read(self, position),
                doc,
                _NO_ARGUMENTS,
                tuple if arg.is_list else returns,
            )

    for position, arg in enumerate(spec.inputs):
        add(arg, Inst._input, position, "input", Input)
    for position, arg in enumerate(spec.outputs):
        add(arg, Inst._output, position, "output", tf.Tensor)
    return cls


def _builder_class(spec: Spec, inst_class: type[Inst]) -> type[Builder]:
    name = _spec.python_name(spec.name)
    inputs = ", ".join(arg.keyword for arg in spec.inputs)
    role = (
        f"A builder. Set attrs by keyword or with the setters; then builder({inputs}) returns the outputs,\n"
        f"and builder.build_instance({inputs}) an ops.{name}Inst."
    )

    def signature() -> inspect.Signature:
        parameters = _help.attr_parameters(spec.attrs.values(), inspect.Parameter.KEYWORD_ONLY, {})
        return inspect.Signature(parameters, return_annotation=cls)

    members = {
        "__slots__": (),
        "__module__": _MODULE,
        "__doc__": _help.Lazy(lambda: _help.op_doc(spec, role)),
        "__signature__": _help.Lazy(signature, classes_only=True),
        "_root": Site(Binder(spec, spec.inputs, len(spec.inputs)), {}, strict=True),
        "_attr_binder": Binder(spec, spec.attrs.values(), 0),
    }
    cls = type(name, (Builder,), members)

    for attr in spec.attrs.values():
        doc = f"A new builder with this attr set: {_help.attr_line(spec, attr)}"
        for keyword in _spec.spellings(attr):
            _add(cls, keyword, _setter(attr), doc, _ONE_VALUE, cls)

    takes = inspect.Signature([_help.SELF, *_help.inputs(spec), _help.SCOPE, _help.NAME])
    build_instance = entry(inst_class)
    arguments = _help.arguments_doc(spec)
    for member, method, result, returns in (
        ("__call__", entry(None), "the outputs", None),
        ("build_instance", build_instance, f"an ops.{name}Inst", inst_class),
        ("build", lambda self, /, *a, **k: build_instance(self, *a, **k).op, "the operation", None),
    ):
        doc = f"Checks the inputs, then runs {name} or adds it to a graph. Returns {result}.\n\n{arguments}"
        _add(cls, member, method, doc, takes, returns)

    # These two are inherited in all but their annotations, through which a completer follows a chain.
    control = Builder.add_control_input
    _add(cls, control.__name__, lambda self, op: control(self, op), control.__doc__ or "", _ONE_OP, cls)
    _add(cls, "new", lambda: cls(), Builder.new.__doc__ or "", inspect.Signature(), cls)
    cls.new = staticmethod(cls.new)  # type: ignore[attr-defined]
    return cls


def _setter(attr: Attr) -> Callable[[Builder, Any], Builder]:
    names = (attr.name,)
    return lambda self, value: self._derive(self._site.with_attrs(names, (value,)), self._controls)
