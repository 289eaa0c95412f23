"""`dynops.describe` and `dynops.example`."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dynops._core import _text
from dynops._core._errors import CheckError
from dynops._core._tf import no_autograph
from dynops._core.api import help
from dynops._core.api.inspection import builder_of
from dynops._core.check import derive
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import availability, groups, kernels, prose, records
from dynops._core.schema.availability import GRAPH_ONLY, NO_KERNEL, XLA_ONLY
from dynops._core.schema.kernels import Kernel
from dynops._core.schema.spec import Arg, Attr, Spec
from dynops._oplib.scripts.example import Example
from dynops._repairs import fallbacks, gradient_states
from dynops._repairs.fallbacks import FALLBACK
from dynops._repairs.rules import Site
from dynops._tools.discovery import public
from dynops._tools.display import Block, Code, Displayable, Documentation, Grid, Title

_ADVICE = {
    FALLBACK: "dynops runs it in place of the missing kernel",
    XLA_ONLY: "call it inside tf.function(jit_compile=True)",
    GRAPH_ONLY: "it has ref arguments, so build it in a dynops.Scope",
    NO_KERNEL: "it can only be added to a graph that runs elsewhere",
}
_GRADIENTS = {
    gradient_states.REGISTERED: "yes",
    gradient_states.NONE: "no (it is not differentiable)",
    gradient_states.ABSENT: "no (none is implemented)",
}


@dataclasses.dataclass(frozen=True)
class Field:
    """An input, output or attr."""

    name: str
    type: str
    doc: str
    terms: str = ""  # of an attr: its default or where its value comes from, and what it may be


@dataclasses.dataclass(frozen=True, repr=False)
class Description(Displayable):
    """All that is known of an op, as plain data. docs/reference.md explains the fields."""

    name: str
    summary: str
    description: str
    inputs: tuple[Field, ...]
    outputs: tuple[Field, ...]
    attrs: tuple[Field, ...]
    ties: tuple[str, ...]
    status: str
    replacement: str | None
    kernels: dict[str, dict[str, list[str]]]
    stateful: bool
    gradient: str
    skeleton: str
    groups: tuple[Field, ...]
    requirements: tuple[str, ...]
    notes: tuple[str, ...]
    example: str | None
    public: tuple[str, ...]
    purpose: str

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """Fills in the fields that `briefly` has left out."""
            if name not in self.__dataclass_fields__ or "_whole" not in vars(self):
                raise AttributeError(f"A description has no field {name!r}.")
            vars(self).update(vars(vars(self)["_whole"]()) | vars(self))
            return vars(self)[name]

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def _blocks(self) -> list[Block]:
        return [*self._overview(), *self._documentation()]

    def _overview(self) -> list[Block]:
        roles = {"input": self.inputs, "output": self.outputs, "group": self.groups, "attr": self.attrs}
        rows = [
            (field.name, role, field.type, Documentation("\n".join(filter(None, [field.terms, field.doc]))))
            for role, fields in roles.items()
            for field in fields
        ]
        heading = self.purpose or self.summary.replace("`", "")
        blocks: list[Block] = [Title(f"{self.name}: {heading}" if heading else self.name)]
        if self.example:
            blocks.append(Code(self.example.rstrip()))
        if rows:
            blocks.append(Grid(("name", "role", "type", "notes"), rows))
        return [*blocks, Grid(("", ""), self._facts()), Code(self.skeleton)]

    def _facts(self) -> list[tuple[str, str]]:
        advice = [_ADVICE.get(self.status), self.replacement and f"use {self.replacement} instead"]
        facts = [("runs here", ": ".join(filter(None, [self.status, "; or ".join(filter(None, advice))])))]
        for device, taken in self.kernels.items():
            lines = [f"{attr}: {', '.join(dtypes)}" for attr, dtypes in taken.items()]
            facts.append((f"{device} kernels", "\n".join(lines) or "yes"))
        facts += [("stateful", "yes" if self.stateful else "no"), ("gradient", _GRADIENTS[self.gradient])]
        facts += [("used by", _text.listing(self.public, "and", 8))] if self.public else []
        sentences = {"ties": self.ties, "requirements": [*help.by_reason(self.requirements)], "notes": self.notes}
        return facts + [(title, "\n".join(lines)) for title, lines in sentences.items() if lines]

    def _documentation(self) -> list[Block]:
        """The op's own. Without a purpose, its summary is in the title."""
        paragraphs = [self.summary if self.purpose else "", *self.description.split("\n\n")]
        return [Code(text) if text.startswith(" " * 4) else Documentation(text) for text in paragraphs if text]


@no_autograph
def describe(op: Any) -> Description:
    """What an op is for, its example and its arguments, and whether it runs here.

    It does not start TensorFlow's runtime, so threads and devices can still be configured afterwards.

    Args:
        op: an op's name, or its class, a builder, an Inst or an operation of it; a function of `raw_ops` or
            `tf.raw_ops`; or a public function of TensorFlow that stands for one op, such as `tf.linalg.solve`.

    Returns:
        A frozen dataclass, which prints as a table, and as HTML in a notebook.

    >>> found = dynops.describe(tf.linalg.solve)
    >>> found.name, found.status, [field.name for field in found.inputs]
    ('MatrixSolve', 'native', ['matrix', 'rhs'])
    """
    configured = builder_of(public.resolved(op))._configured
    kernels.register_xla()
    return described(configured.spec, configured.attrs, kernels.of(configured.spec.name))


@no_autograph
def example(op: Any) -> Any:
    """Runs the example that `describe(op)` shows, and returns its Inst.

    Args:
        op: whatever `describe` takes.

    Raises:
        Error: the op has no example.

    >>> inst = dynops.example("Unique")
    >>> inst.x().tensor.numpy().tolist(), inst.y().numpy().tolist()
    ([4, 7, 4, 1, 7, 4], [4, 7, 1])
    """
    return names_of_example(op)["inst"]


def names_of_example(op: Any) -> dict[str, Any]:
    """Runs an op's first example."""
    return examples_of(builder_of(public.resolved(op))._spec)[0].script().run()


def examples_of(spec: Spec) -> tuple[Example, ...]:
    """One or more."""
    if found := records.docs(spec.name).examples:
        return found
    status = fallbacks.status(spec)
    reason = "" if status in (availability.NATIVE, FALLBACK) else f" Its status here is {status!r}."
    raise CheckError(f"{spec.name} has no example.{reason} dynops.library({spec.name!r}).example(...) adds one.")


def briefly(spec: Spec, registered: Sequence[Kernel]) -> Description:
    """With the fields that a search shows. The others take ten times as long, so they wait until one is read."""
    found = object.__new__(Description)
    vars(found).update(
        name=spec.name,
        purpose=records.docs(spec.name).purpose,
        status=fallbacks.status(spec, None, _with_kernels(spec, registered)),
        _whole=functools.partial(described, spec, {}, registered),
    )
    return found


def described(spec: Spec, attrs: Mapping[str, Any], registered: Sequence[Kernel]) -> Description:
    text = prose.of(spec)

    def fields(args: Sequence[Arg]) -> tuple[Field, ...]:
        return tuple(Field(arg.keyword, help.arg_type(arg), text.notes.get(arg.name, "")) for arg in args)

    def attr_field(attr: Attr) -> Field:
        value = f"set to {attr_values.show(attr, attrs[attr.name])}; " if attr.name in attrs else ""
        return Field(attr.keyword, attr.type, text.notes.get(attr.name, ""), value + help.attr_terms(spec, attr))

    def group_field(group: groups.Group) -> Field:
        return Field(group.name, help.group_type(group), help.group_note(group))

    return Description(
        name=spec.name,
        summary=text.summary,
        description=text.description,
        inputs=fields(spec.inputs),
        outputs=fields(spec.outputs),
        attrs=tuple(map(attr_field, spec.attrs.values())),
        ties=tuple(help.ties(spec)),
        status=fallbacks.status(spec, None, _with_kernels(spec, registered)),
        replacement=availability.replacement(spec),
        kernels={device: kernels.dtypes(spec, found) for device, found in by_device(registered).items()},
        stateful=spec.is_stateful,
        gradient=gradient_states.state(spec),
        skeleton=_skeleton(spec, attrs),
        groups=tuple(map(group_field, (*groups.of_inputs(spec).values(), *groups.of_outputs(spec).values()))),
        requirements=tuple(help.requirements(spec)),
        notes=tuple(help.notes(spec)),
        example=help.example(spec),
        public=public.users(spec.name),
        purpose=records.docs(spec.name).purpose,
    )


def by_device(registered: Sequence[Kernel]) -> dict[str, list[Kernel]]:
    found = {device: kernels.on(registered, [device]) for device in sorted({"CPU", "GPU"} | kernels.local_devices())}
    found["TPU"] = [kernel for kernel in registered if kernel.device_type in ("TPU", "TPU_SYSTEM")]
    found["XLA"] = kernels.on_xla(registered)
    return {device: usable for device, usable in found.items() if usable}


def _skeleton(spec: Spec, attrs: Mapping[str, Any]) -> str:
    """A call with every required argument: what is set has its value, and the rest has `...`."""

    def call(callee: str, arguments: list[str]) -> str:
        line = f"{callee}({', '.join(arguments)})"
        fits = len(line.rpartition("\n")[2]) <= 80
        return line if fits else f"{callee}(\n{''.join(f'    {a},{chr(10)}' for a in arguments)})"

    record = records.of(spec.name)
    derived = derive.derivable(spec) - record.builders.optional.keys()  # every input is shown, so no group is unused
    # A default that is an empty list does not do for a list that must be as long as an input.
    sized = {name for names, _ in record.checks.relations for name in names if name not in derived}
    settings = [
        f"{attr.keyword}={attr_values.show(attr, attrs[name]) if name in attrs else '...'}"
        for name, attr in spec.attrs.items()
        if name in attrs
        or (not attr.inferred and name in sized)
        or not (attr.inferred or attr.default or name in derived)
    ]
    grouped = {arg: group for group in groups.of_inputs(spec).values() for arg in group.args}
    names = {(grouped[arg].name if arg in grouped else arg.keyword): arg for arg in spec.inputs}
    inputs = [f"{name}={'[...]' if arg.is_list else '...'}" for name, arg in names.items()]
    return call(call(f"ops.{_text.python_name(spec.name)}", settings), inputs)


def _with_kernels(spec: Spec, registered: Any) -> Site:
    """To ask the registry takes milliseconds, and a search has asked it for all ops at once."""
    return Site(kernels_of=lambda op: registered if op == spec.name else kernels.of(op))
