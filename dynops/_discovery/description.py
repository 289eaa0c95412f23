"""`dynops.describe`."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from dynops import _attrs, _classes, _fallbacks, _help, _kernels, _prose, _rules, _spec, _text, _tf
from dynops._builder import Builder
from dynops._display import Block, Code, Displayable, Grid, Title
from dynops._errors import CheckError
from dynops._inst import Inst, untraced
from dynops._kernels import Kernel
from dynops._spec import Spec

# The statuses, from those that run best to those that do not run.
NATIVE, FALLBACK, XLA_ONLY, GRAPH_ONLY, NO_KERNEL, REMOVED = (
    "native",
    "fallback",
    "XLA only",
    "graph only",
    "no kernel",
    "removed",
)
_ADVICE = {
    FALLBACK: "dynops runs it as a composition of native ops",
    XLA_ONLY: "call it inside tf.function(jit_compile=True)",
    GRAPH_ONLY: "it has ref arguments, so build it in a dynops.Scope",
    NO_KERNEL: "it can only be added to a graph that runs elsewhere",
}
_GRADIENTS = {"registered": "yes", "none": "no (declared not differentiable)", "absent": "no (none is registered)"}


@dataclasses.dataclass(frozen=True)
class Field:
    """An input, output or attr."""

    name: str
    type: str
    doc: str
    terms: str = ""  # of an attr: its default or where its value comes from, and what it may be


@dataclasses.dataclass(frozen=True, repr=False)
class Description(Displayable):
    """All that is known of an op, as plain data. docs/discovery.md explains the fields."""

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

    def _blocks(self) -> list[Block]:
        advice = [_ADVICE.get(self.status), self.replacement and f"use {self.replacement} instead"]
        facts = [("runs here", ": ".join(filter(None, [self.status, "; or ".join(filter(None, advice))])))]
        for device, taken in self.kernels.items():
            lines = [f"{attr}: {', '.join(dtypes)}" for attr, dtypes in taken.items()]
            facts.append((f"{device} kernels", "\n".join(lines) or "yes"))
        facts += [("stateful", "yes" if self.stateful else "no"), ("gradient", _GRADIENTS[self.gradient])]
        if self.ties:
            facts.append(("ties", "\n".join(self.ties)))
        rows = [
            (field.name, role, field.type, "\n".join(filter(None, [field.terms, field.doc])))
            for role, fields in (("input", self.inputs), ("output", self.outputs), ("attr", self.attrs))
            for field in fields
        ]
        blocks: list[Block] = [Title(f"{self.name}: {self.summary}".removesuffix(": "))]
        blocks += [Grid(("name", "role", "type", "notes"), rows)] if rows else []
        return [*blocks, Grid(("", ""), facts), Code(self.skeleton), *filter(None, [self.description])]


def builder_of(op: Any) -> Builder:
    """The builder that a name, a class, a builder, an Inst or a raw_ops function stands for."""
    if isinstance(op, Builder):
        return op
    kind = op if isinstance(op, type) or callable(op) else type(op)
    if isinstance(op, str):
        kind = _classes.named(op)
    elif getattr(kind, "__module__", None) not in ("dynops.ops", "dynops.raw_ops"):
        raise CheckError(f"Expected an op's name, class or builder, not {_text.brief(op)}.")
    is_inst = isinstance(kind, type) and issubclass(kind, Inst)
    return _classes.named(kind.__name__.removesuffix("Inst") if is_inst else kind.__name__)()


@untraced
def describe(op: Any) -> Description:
    """An op's arguments and documentation, whether it runs here, and a call to paste.

    `op` is a name, a class or a builder. The result prints as a table, and as HTML in a notebook.
    """
    site = builder_of(op)._site
    _tf.context.ensure_initialized()  # which registers the XLA kernels
    return described(site.spec, site.attrs, _kernels.of(site.spec.name))


def described(spec: Spec, attrs: Mapping[str, Any], kernels: Sequence[Kernel]) -> Description:
    prose = _prose.of(spec)

    def fields(args: Sequence[_spec.Arg]) -> tuple[Field, ...]:
        return tuple(Field(arg.keyword, _help.arg_type(arg), prose.notes.get(arg.name, "")) for arg in args)

    def attr_field(attr: _spec.Attr) -> Field:
        value = f"set to {_attrs.show(attr, attrs[attr.name])}; " if attr.name in attrs else ""
        return Field(attr.keyword, attr.type, prose.notes.get(attr.name, ""), value + _help.attr_terms(spec, attr))

    return Description(
        name=spec.name,
        summary=prose.summary,
        description=prose.description,
        inputs=fields(spec.inputs),
        outputs=fields(spec.outputs),
        attrs=tuple(map(attr_field, spec.attrs.values())),
        ties=tuple(_help.ties(spec)),
        status=status(spec, kernels, _kernels.local_devices()),
        replacement=_kernels.replacement(spec),
        kernels={device: _kernels.dtypes(spec, found) for device, found in by_device(kernels).items()},
        stateful=spec.is_stateful,
        gradient=gradient(spec),
        skeleton=_skeleton(spec, attrs),
    )


def by_device(kernels: Sequence[Kernel]) -> dict[str, list[Kernel]]:
    found = {device: _kernels.on(kernels, [device]) for device in sorted({"CPU", "GPU"} | _kernels.local_devices())}
    found["TPU"] = [kernel for kernel in kernels if kernel.device_type in ("TPU", "TPU_SYSTEM")]
    found["XLA"] = _kernels.on_xla(kernels)
    return {device: usable for device, usable in found.items() if usable}


def status(spec: Spec, kernels: Sequence[Kernel], devices: frozenset[str]) -> str:
    if spec.removal is None and _kernels.on(kernels, devices):
        return GRAPH_ONLY if spec.ref_args else NATIVE
    if _fallbacks.lookup(spec.name):
        return FALLBACK
    if spec.removal is not None:
        return REMOVED
    return XLA_ONLY if _kernels.on_xla(kernels) else NO_KERNEL


def gradient(spec: Spec) -> str:
    try:
        return "none" if _tf.gradient_registry.lookup(spec.name) is None else "registered"
    except LookupError:
        return "absent"


def _skeleton(spec: Spec, attrs: Mapping[str, Any]) -> str:
    """A call with every required argument: what is set has its value, and the rest has `...`."""

    def call(callee: str, arguments: list[str]) -> str:
        line = f"{callee}({', '.join(arguments)})"
        fits = len(line.rpartition("\n")[2]) <= 80
        return line if fits else f"{callee}(\n{''.join(f'    {a},{chr(10)}' for a in arguments)})"

    derived = _rules.derivable(spec)
    settings = [
        f"{attr.keyword}={_attrs.show(attr, attrs[name]) if name in attrs else '...'}"
        for name, attr in spec.attrs.items()
        if name in attrs or (attr.default is None and not attr.inferred and name not in derived)
    ]
    inputs = [f"{arg.keyword}={'[...]' if arg.is_list else '...'}" for arg in spec.inputs]
    return call(call(f"ops.{_spec.python_name(spec.name)}", settings), inputs)
