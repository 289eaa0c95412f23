"""`ops.X` and `ops.XInst`, made from the op's Spec with `type()` and closures."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from dynops._core import _frames
from dynops._core._errors import CheckError
from dynops._core._text import python_name
from dynops._core._tf import no_autograph
from dynops._core.api import help
from dynops._core.api.builder import Builder
from dynops._core.api.call import new_method
from dynops._core.api.inst import Input, Inst
from dynops._core.api.members import Members, OpClass
from dynops._core.schema import groups, records, registry
from dynops._core.schema.spec import Attr, Spec, spellings

_MODULE = "dynops.ops"
_ONE_VALUE = (help.SELF, help.VALUE)
_ONE_OP = (help.SELF, help.VALUE.replace(name="op"))
_OPERATION = inspect.Parameter("operation", inspect.Parameter.POSITIONAL_ONLY)
_ACCESSORS = {
    kind: inspect.Signature([help.SELF], return_annotation=kind)
    for kind in (tuple, Input, tf.Tensor, groups.SPARSE, groups.RAGGED)
}

_made: dict[Spec, tuple[type[Builder], type[Inst]]] = {}


def named(name: str) -> type:
    """The class that `ops.<name>` stands for."""
    op = name.removesuffix("Inst")
    for look_up in (registry.known, registry.find):  # the second reads the whole registry again
        if spec := look_up(name):
            return classes(spec)[0]
        if op != name and (spec := look_up(op)):
            return classes(spec)[1]
    raise registry.unknown(op, name.removeprefix(op))


def classes(spec: Spec) -> tuple[type[Builder], type[Inst]]:
    """The op's two classes. Of threads that race to make them, all get the first one's."""
    if spec not in _made:
        _made.setdefault(spec, _bare_classes(spec))
    return _made[spec]


def _doc(cls: Any) -> str:
    spec, name = cls._spec, python_name(cls._spec.name)
    inputs = ", ".join(arg.keyword for arg in spec.inputs)
    role = (
        f"A builder. Set attrs by keyword or with the setters; then builder({inputs}) returns the outputs,\n"
        f"and builder.build_instance({inputs}) an ops.{name}Inst."
    )
    if issubclass(cls, Inst):
        role = f"The result of ops.{name}().build_instance(...), with an accessor for each input and output."
    return help.op_doc(spec, role, records.docs(spec.name).purpose, help.example(spec))


def _class_signature(cls: Any) -> inspect.Signature:
    if issubclass(cls, Inst):
        return _signature([_OPERATION], cls)
    return _signature(help.attr_parameters(cls._spec.attrs.values(), inspect.Parameter.KEYWORD_ONLY, {}), cls)


_LAZY = {"__module__": _MODULE, "__doc__": help.Lazy(_doc), "__signature__": help.Lazy(_class_signature, True)}


def _bare_classes(spec: Spec) -> tuple[Any, Any]:
    """With a name, a signature and a docstring. `ops.<TAB>` makes all of them, and needs no more.

    Each object that is made here counts twice: enough of them start a collection of all that TensorFlow imported.
    """
    name, namespace = python_name(spec.name), _LAZY | {"_spec": spec, "_members": Members(_add_members)}
    builder: Any = OpClass(name, (Builder,), namespace)
    _add(builder, "new", lambda: builder(), "A builder with no attr set.", _signature((), builder))
    builder.new = staticmethod(builder.new)
    return builder, OpClass(f"{name}Inst", (Inst,), namespace)


def _add_members(cls: Any) -> None:
    builder, inst = classes(cls._spec)
    _add_accessors(cls._spec, inst)
    _add_methods(cls._spec, builder, inst)


def _add(owner: type, name: str, method: Any, doc: str, signature: inspect.Signature) -> None:
    """Makes `method` a member that `help` and every completer can read."""
    method.__name__, method.__qualname__, method.__module__ = name, f"{owner.__name__}.{name}", _MODULE
    method.__doc__ = doc
    # To follow a chain, jedi reads the annotations and IPython's own completer the signature.
    returns = signature.return_annotation
    method.__annotations__ = {} if returns is signature.empty else {"return": returns}
    method.__signature__ = signature
    setattr(owner, name, no_autograph(method))


def _signature(parameters: Sequence[inspect.Parameter], returns: Any = inspect.Signature.empty) -> inspect.Signature:
    return inspect.Signature(parameters, return_annotation=returns, __validate_parameters__=False)


def _add_accessors(spec: Spec, cls: type[Inst]) -> None:
    for args, read, what, kind in (
        (spec.inputs, Inst._input, "input", Input),
        (spec.outputs, Inst._output, "output", tf.Tensor),
    ):
        for position, arg in enumerate(args):
            text = f"The {what} {help.arg_line(spec, arg)}"
            for keyword in spellings(arg):
                _add(cls, keyword, _accessor(read, position), text, _ACCESSORS[tuple if arg.is_list else kind])
    for found, read_group in (
        (groups.of_inputs(spec), Inst._input_group),
        (groups.of_outputs(spec), Inst._output_group),
    ):
        for group in (group for group in found.values() if not group.is_an_input):
            returns = _ACCESSORS[tuple if group.is_list else group.kind]
            _add(cls, group.name, _accessor(read_group, group), f"The group {help.group_line(group)}", returns)


def _accessor(read: Callable[[Inst, Any], Any], what: Any) -> Callable[[Inst], Any]:
    return lambda self: read(self, what)


def _add_methods(spec: Spec, cls: type[Builder], inst_class: type[Inst]) -> None:
    name = python_name(spec.name)
    sets = _signature(_ONE_VALUE, cls)
    for attr in spec.attrs.values():
        doc = f"A new builder with this attr set: {help.attr_line(spec, attr)}"
        for keyword in spellings(attr):
            _add(cls, keyword, _setter(attr), doc, sets)

    parameters = [help.SELF, *help.call_parameters(spec), help.SCOPE, help.NAME]
    takes, arguments = _signature(parameters), help.arguments_doc(spec)
    for member, method, result, shown in (
        ("__call__", new_method(None), "the outputs", takes),
        ("build_instance", new_method(inst_class), f"an ops.{name}Inst", _signature(parameters, inst_class)),
        ("build", lambda self, /, *a, **k: self.build_instance(*a, **k).op, "the operation", takes),
    ):
        doc = f"Checks the inputs, then runs {name} or adds it to a graph. Returns {result}.\n\n{arguments}"
        _add(cls, member, method, doc, shown)

    # Like `new`, this is inherited in all but its annotations, through which a completer follows a chain.
    control = Builder.add_control_input
    _add(cls, control.__name__, lambda self, op: control(self, op), control.__doc__ or "", _signature(_ONE_OP, cls))


def _setter(attr: Attr) -> Callable[[Builder, Any], Builder]:
    names = (attr.name,)

    def set_attr(self: Builder, value: Any) -> Builder:
        try:
            return self._derive(self._configured.with_attrs(names, (value,)), self._controls)
        except CheckError as error:
            _frames.hide_ours(error)
            raise

    return set_attr
