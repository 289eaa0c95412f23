"""Ops that are unknown, removed or without a kernel, and attrs that are wrong.

The repair puts a fallback or the op's new name in the node's place. It is offered only if the node has the inputs and
attrs that the replacement was written for, and if that takes all that is known of the node's shapes and constants.
"""

from collections.abc import Collection, Hashable, Iterator
from typing import Any

from dynops._core import _text, _tf
from dynops._core._errors import CheckError
from dynops._core._tf import NodeDef
from dynops._core.check.node import stored_attrs
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import availability, kernels, records, registry
from dynops._core.schema.records import Fallback
from dynops._core.schema.spec import Attr, Spec
from dynops._oplib import halves, layouts_
from dynops._repairs.requirements import BoundRequirements
from dynops._repairs.terms.bound import Facts
from dynops._tools.models import dropping, graphs, lost_ops
from dynops._tools.models.faults import EXPORT, IMPORT, NEVER, OUTDATED, PLACEMENT, Fault, replacing, wrapping
from dynops._tools.models.graphs import Body
from dynops._tools.models.model_graph import ModelGraph
from dynops._tools.models.rewrite import Renaming

_ANY_OP = "If it is a custom op, pass --load LIBRARY.so or --import MODULE. If it is new, use a later TensorFlow."
REWRITTEN = ("AccumulateNV2",)  # before placement, so they need no kernel

Judgement = tuple[Fault, "_Replacement | None"]


def find(graph: ModelGraph) -> Iterator[Fault]:
    judge = _Judge(graph)
    compiled = {owner for (owner, _), modes in graph.reach.items() if True in modes and owner}
    # What depends on no argument is folded with the CPU's kernels before XLA sees it.
    constants = {(owner, name) for owner in compiled for name in _constants(graph.walker.bodies[owner])}
    for body, node in graph.nodes():
        modes = graph.modes(body, node)
        for fault, replacement in judge.of(node, modes - {True} if (body.name, node.name) in constants else modes):
            if replacement and (misfit := replacement.misfit(graph, body, node)):
                fault = fault._replace(detail=f"{fault.detail} {misfit}")
            elif replacement:
                fault = fault._replace(repair=replacement.repair)
            yield dropping.if_possible(graph, graph.at(fault, body, node))


class _Replacement:
    """What may take the place of the nodes that have one op and the same attrs."""

    def __init__(self, first: Any, replacement: Fallback | Renaming) -> None:
        self.repair = replacing(replacement)
        self._spec = registry.known(first.op) or lost_ops.UNREGISTERED.get(first.op)
        self._requires = replacement.requires + replacement.also_refuses if isinstance(replacement, Fallback) else ()
        self._required: dict[int, BoundRequirements | None] = {}  # by the number of inputs
        self._passed: set[Hashable] = set()

    def misfit(self, graph: ModelGraph, body: Body, node: NodeDef) -> str:
        """Why it cannot take this node's place, as a sentence; or ""."""
        if self._spec is None:  # a later TensorFlow has dropped the OpDef of a removed op
            return ""
        inputs = graphs.data_inputs(node)
        try:
            if len(inputs) not in self._required:
                self._required[len(inputs)] = self._bind(self._spec, node)
            if (required := self._required[len(inputs)]) is None:
                names = _text.listing((arg.name for arg in self._spec.inputs), "and")
                return f"Only the version that takes {names} can be repaired, and this node has other inputs or attrs."
            shapes = [graph.shape(body, tensor) for tensor in inputs] if required.remaining else []
            values = {index: graph.constant(body, inputs[index]) for index in required.values_read}
            key = (*shapes, *(value if value is None else value.tobytes() for value in values.values()))
            if key not in self._passed:
                required.check(Facts(shapes.__getitem__, values.get))
                self._passed.add(key)
            return ""
        except CheckError as error:
            return f"Its fallback does not take it: {str(error).removeprefix(f'{node.op}: ')}"

    def _bind(self, spec: Spec, stored: NodeDef) -> BoundRequirements | None:
        has_other_attrs = any(name[:1] != "_" and name not in spec.attrs for name in stored.attr)
        node = None if has_other_attrs and spec.name in lost_ops.UNREGISTERED else graphs.valid(stored, spec)
        return None if node is None else BoundRequirements(node, self._requires)


def _constants(body: Body) -> set[str]:
    """The nodes of a function that depend on no argument and no state."""
    varying = {arg.name for arg in body.function.signature.input_arg}
    varying |= {name for name, node in body.nodes.items() if graphs.is_stateful(node)}
    return body.nodes.keys() - graphs.closure(varying, graphs.readers(body, with_controls=True))


class _Judge:
    """Finds the faults of the nodes of one graph, once for each op and combination of attrs."""

    def __init__(self, graph: ModelGraph) -> None:
        self._producer, self._kernels = graph.meta_graph.graph_def.versions.producer, graph.kernels
        self._verdicts: dict[Any, list[Judgement]] = {}

    def of(self, node: NodeDef, compiled: frozenset[bool]) -> list[Judgement]:
        """`compiled` says whether the node runs under XLA, outside it, or both."""
        # Of a tensor, which may be large, only the presence matters. Private attrs but the label do not.
        protos = node.attr
        names = sorted([name for name in protos if name[:1] != "_" or name == "_kernel"])
        values = [b"" if (value := protos[name]).HasField("tensor") else value.SerializeToString() for name in names]
        key = (node.op, compiled, *names, *values)
        if key not in self._verdicts:
            self._verdicts[key] = [
                (fault, None if replacement is None else _Replacement(node, replacement))
                for fault, replacement in self._of_op(node, compiled)
            ]
        return self._verdicts[key]

    def _of_op(self, node: NodeDef, compiled: Collection[bool]) -> Iterator[tuple[Fault, Fallback | Renaming | None]]:
        op, spec = node.op, registry.known(node.op)
        if spec is None or spec.name != op:
            detail = f"It is not registered. {records.origin(op).advice or _ANY_OP}"
            yield Fault(op, "unknown op", detail, IMPORT), lost_ops.BY_OP.get(op) if spec is None else None
            return
        for name in node.attr:
            if name not in spec.attrs and not name.startswith("_"):
                detail = f"This TensorFlow ignores {_text.brief(name)}. If results depend on it, use a later one."
                yield Fault(op, "unknown attr", detail, NEVER), None
        if any(value.placeholder for value in node.attr.values()):
            return  # its function's caller sets the attrs
        if invalid := [found for attr in spec.attrs.values() if (found := _invalid(spec, attr, node))]:
            yield from ((Fault(op, "invalid attr", f"{found} {EXPORT}.", IMPORT), None) for found in invalid)
            return
        attrs = stored_attrs(spec, node.attr, [name for name, attr in spec.attrs.items() if attr.kind != "tensor"])
        yield from self._of_kernel(spec, node, layouts_.as_repaired(op, attrs), compiled)

    def _of_kernel(
        self, spec: Spec, node: NodeDef, attrs: dict[str, Any], compiled: Collection[bool]
    ) -> Iterator[tuple[Fault, Fallback | Renaming | None]]:
        op, running, registered = spec.name, records.of(spec.name).running, self._kernels[spec.name]
        label = node.attr["_kernel"].s.decode(errors="replace") if "_kernel" in node.attr else ""
        status = availability.status(spec, attrs, registered, label, self._producer)
        fallback = running.fallback if running.fallback and not running.fallback.unstorable else None
        runs_natively = status in (availability.NATIVE, availability.GRAPH_ONLY)
        if spec.removal is not None:
            stage = IMPORT if spec.op_def.deprecation.version <= self._producer else OUTDATED
            replacement = lost_ops.BY_OP.get(op) or fallback
            yield Fault(op, "removed", availability.removal_advice(spec), stage), replacement
            if stage == IMPORT or runs_natively or replacement:
                return
        compiles = kernels.accepts(kernels.on_xla(registered), attrs)
        if True in compiled and not compiles and (runs_natively or (fallback and not fallback.compiles)):
            others = "".join(f"use {other.name}, or " for other in availability.compiled_versions(spec))
            detail = f"XLA cannot compile it. Before you export again, {others}leave out jit_compile=True."
            yield Fault(op, "no XLA kernel", detail), None
        elif not (runs_natively or op in REWRITTEN or (compiles and False not in compiled)):
            if fallback is None and halves.is_needed(spec, attrs, registered):
                detail = f"There is none for {_unserved(spec, attrs, registered)}. It can run through float32."
                yield Fault(op, "no kernel", detail, PLACEMENT, wrapping(halves.Widening())), None
            else:
                yield Fault(op, "no kernel", _missing(spec, attrs, registered, status, compiles), PLACEMENT), fallback
        elif runs_natively and False in compiled:
            on_cpu = [kernel for kernel in kernels.on(registered, ["CPU"], label) if kernels.accepts([kernel], attrs)]
            if not on_cpu:
                yield Fault(op, "no kernel", "It runs here, but not on a machine that has only a CPU.", NEVER), fallback
            elif running.needs_onednn and all(map(_tf.does_nothing, on_cpu)):
                yield Fault(op, "no kernel", "It runs here, but not on CPU builds without oneDNN.", NEVER), None


def _invalid(spec: Spec, attr: Attr, node: NodeDef) -> str | None:
    if attr.name not in node.attr:
        return f"It lacks the attr '{attr.name}', which has no default." if attr.default is None else None
    proto = node.attr[attr.name]
    if proto.WhichOneof("value") != attr_values.field(attr) and (proto.WhichOneof("value") or not attr.is_list):
        return f"Its attr '{attr.name}' is no {attr.type}."
    if attr.kind in ("string", "int", "type") and (attr.allowed or attr.minimum is not None):
        try:
            value = attr_values.plain(attr, attr_values.from_proto(attr, proto))
            attr_values.normalise(spec, attr, value, attr_values.EXACT)
        except CheckError as error:
            return f"Its {str(error).removeprefix(f'{spec.name}: ')}"
        except TypeError:
            return f"Its attr '{attr.name}' is a dtype that this TensorFlow does not know."
    return None


def _unserved(spec: Spec, attrs: dict[str, Any], registered: Any) -> str:
    """This machine's devices, with the attrs by which their kernels are chosen."""
    devices = sorted(kernels.local_devices())
    usable = kernels.on(registered, devices)
    constrained = sorted({constraint.name for kernel in usable for constraint in kernel.constraint} & attrs.keys())
    dtypes = ", ".join(f"{name}={attr_values.show(spec.attrs[name], attrs[name])}" for name in constrained)
    return _text.listing(devices) + (f" with {_text.clip(dtypes.replace('tf.', ''), 200)}" if dtypes else "")


def _missing(spec: Spec, attrs: dict[str, Any], registered: Any, status: str, compiles: bool) -> str:
    detail = f"There is none for {_unserved(spec, attrs, registered)}."
    if status == availability.FALLBACK and (fallback := records.of(spec.name).running.fallback):
        return f"{detail} {fallback.unstorable} Export only what does not need it." if fallback.unstorable else detail
    if compiles:
        return f"{detail} It runs only under XLA: export it with jit_compile=True."
    if any(kernel.constraint for kernel in kernels.on(registered, kernels.local_devices())):
        return f"{detail} Before you export again, cast to a dtype that dynops.describe({spec.name!r}) lists."
    if others := sorted({k.device_type for k in registered if not k.device_type.startswith("XLA")}):
        return f"{detail} Run it on a {_text.listing(others)}, or export it again for the CPU."
    return f"{detail} Export it again without this op, or write a fallback for it and pass --import MODULE."
