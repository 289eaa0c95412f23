"""What the verdict on a node finds: a call that is refused, or a kernel that is missing, fails or is wrong.

The repair is the one that a live call gets, with the rules for other builds of TensorFlow too.
"""

import functools
from collections.abc import Iterator

from dynops._core import _text, _tf
from dynops._core._errors import CheckError, NoKernelError
from dynops._core._tf import NodeDef
from dynops._core.check.node import stored_attrs
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import availability, kernels, records, registry
from dynops._repairs import fallbacks, rules
from dynops._repairs.chains import MENDED
from dynops._repairs.rules import NO_KERNEL, Cause, Rule, Runs, Site
from dynops._repairs.verdict import Judge, Verdict
from dynops._tools.models import dropping, graphs
from dynops._tools.models.faults import BAD_CALL, NEVER, PLACEMENT, RUN, Fault, Repair, replacing
from dynops._tools.models.graphs import Body
from dynops._tools.models.kinds import unknown_ops
from dynops._tools.models.model_graph import ModelGraph
from dynops._tools.models.rewrite import Rewriter

REWRITTEN = ("AccumulateNV2",)  # before placement, so they need no kernel


def find(graph: ModelGraph) -> Iterator[Fault]:
    producer = graph.meta_graph.graph_def.versions.producer
    site = Site(is_program=True, ops=graph.by_op.keys(), producer=producer, kernels_of=graph.kernels.__getitem__)
    compiled = {owner for (owner, _), modes in graph.reach.items() if True in modes and owner}
    # What depends on no argument is folded with the CPU's kernels before XLA sees it.
    constants = {(owner, name) for owner in compiled for name in _constants(graph.walker.bodies[owner])}
    for nodes in graph.alike:
        first = nodes[0][1]
        if first.op in REWRITTEN or not unknown_ops.is_open_to_a_verdict(first, producer):
            continue
        alike = _AlikeNodes(graph, first, site)
        for body, node in nodes:
            modes = graph.modes(body, node)
            if (body.name, node.name) in constants:
                modes -= {True}
            for fault in alike.faults(body, node, modes):
                yield dropping.if_possible(graph, graph.at(fault, body, node))


def _constants(body: Body) -> set[str]:
    """The nodes of a function that depend on no argument and no state."""
    varying = {arg.name for arg in body.function.signature.input_arg}
    varying |= {name for name, node in body.nodes.items() if graphs.is_stateful(node)}
    return body.nodes.keys() - graphs.closure(varying, graphs.readers(body, with_controls=True))


class _AlikeNodes:
    """Finds the faults of the nodes that have one op and the same attrs."""

    def __init__(self, graph: ModelGraph, first: NodeDef, site: Site) -> None:
        self._graph, self._spec = graph, registry.get(first.op)
        label = first.attr["_kernel"].s.decode(errors="replace") if "_kernel" in first.attr else ""
        self._site = site._replace(label=label)
        self._is_mended = MENDED in first.attr
        self._fallback = rules.of(first.op).fallback
        self._registered = site.kernels_of(first.op)
        names = [name for name, attr in self._spec.attrs.items() if attr.kind != "tensor"]  # which may be large
        self._attrs = stored_attrs(self._spec, first.attr, names)
        self._node = None if self._spec.has_tensor_attr else graphs.valid(first)
        status = fallbacks.status(self._spec, self._attrs, self._site)
        self._is_placed = status in (availability.NATIVE, availability.GRAPH_ONLY)
        self._compiles = kernels.accepts(kernels.on_xla(self._registered), self._attrs)

    def faults(self, body: Body, node: NodeDef, compiled: frozenset[bool]) -> list[Fault]:
        """`compiled` says whether the node runs under XLA, outside it, or both."""
        lacks_xla = not self._compiles and (self._is_placed or (self._fallback and not self._fallback.compiles))
        if True in compiled and lacks_xla:
            others = "".join(f"use {other.name}, or " for other in availability.compiled_versions(self._spec))
            detail = f"XLA cannot compile it. Before you export again, {others}leave out jit_compile=True."
            return [Fault(node.op, "no XLA kernel", detail)]
        is_compiled = False not in compiled and (self._compiles or self._is_placed)
        if is_compiled and not (True in compiled and any(rule.under_xla for rule in rules.of(node.op).rules)):
            return []
        if self._node is None:
            return self._of_kernel(unknown_ops.other_version(self._spec) if self._fallback else "")
        plain_faults = [] if is_compiled else self._plain_faults  # which are those of the device's own kernel
        try:
            judge = self._judge
            is_idle = not (judge.has_rules or judge.required.remaining)
            if is_idle:
                return plain_faults
            verdict = judge.verdict(self._graph.facts(body, node, self._node), is_compiled)
        except (CheckError, NoKernelError) as error:
            reason = str(error).removeprefix(f"{node.op}: ")
            if self._is_placed:
                return [Fault(node.op, BAD_CALL, reason)]
            return self._of_kernel(f"Its fallback does not take it: {reason}" if self._fallback else "")
        return self._of_verdict(verdict, plain_faults)

    @functools.cached_property
    def _judge(self) -> Judge:
        assert self._node
        return Judge(self._node, self._site, () if self._is_mended else None)

    def _of_verdict(self, verdict: Verdict, plain_faults: list[Fault]) -> list[Fault]:
        causes = list(verdict.causes())
        if not causes:
            return plain_faults
        # A rule that only guards an output would change a model that is right.
        applied = [rule for rule in verdict.rules if rule.run and (rule.cause or rule.runs is not Runs.AFTER)]
        applied.sort(key=lambda rule: rule.runs is Runs.AFTER)
        repair = replacing(*applied)
        if not all(rule.infers_shapes for rule in applied):
            repair = functools.partial(_with_new_shapes, self._graph, repair)
        found = [self._fault(rule, cause, repair) for rule, cause in causes]
        tells_of_kernel = any(cause.is_certain or cause.kind == NO_KERNEL for _, cause in causes)
        return found if tells_of_kernel else found + plain_faults

    def _fault(self, rule: Rule, cause: Cause, repair: Repair) -> Fault:
        stage = NEVER
        if cause.is_certain:
            stage = RUN if self._is_placed else PLACEMENT
        detail = cause.text
        if cause.kind == NO_KERNEL and cause.is_certain:
            detail = f"There is none for {self._unserved()}."
            detail += "" if rule.runs is Runs.INSTEAD else " It can run through float32."
        if rule.unstorable:
            detail += f" {rule.unstorable} Export only what does not need it."
        # Another machine may well have a kernel that takes what this one's does not.
        is_local = rule.run is not None and cause.kind != NO_KERNEL
        is_repairable = rule.run is not None and not rule.unstorable
        return Fault(self._spec.name, cause.kind, detail, stage, repair if is_repairable else None, is_local=is_local)

    @functools.cached_property
    def _plain_faults(self) -> list[Fault]:
        return self._of_kernel("")

    def _of_kernel(self, why_no_fallback: str) -> list[Fault]:
        """For a node to which no rule gives a kernel."""
        op = self._spec.name
        if not self._is_placed:
            detail = f"There is none for {self._unserved()}. {why_no_fallback or self._advice()}"
            return [Fault(op, NO_KERNEL, detail, PLACEMENT)]
        for_cpu = kernels.on(self._registered, kernels.CPU, self._site.label)
        for_cpu = [kernel for kernel in for_cpu if kernels.take_dtypes([kernel], self._attrs)]
        if not for_cpu:
            return [Fault(op, NO_KERNEL, "It runs here, but not on a machine that has only a CPU.", NEVER)]
        if records.of(op).running.needs_onednn and all(map(_tf.does_nothing, for_cpu)):
            return [Fault(op, NO_KERNEL, "It runs here, but not on CPU builds without oneDNN.", NEVER)]
        return []

    def _unserved(self) -> str:
        """This machine's devices, with the attrs by which their kernels are chosen."""
        devices, declared = sorted(kernels.local_devices()), self._spec.attrs
        constrained = {each.name for kernel in kernels.on(self._registered, devices) for each in kernel.constraint}
        names = sorted(constrained & self._attrs.keys())
        dtypes = ", ".join(f"{name}={attr_values.show(declared[name], self._attrs[name])}" for name in names)
        return _text.listing(devices) + (f" with {_text.clip(dtypes.replace('tf.', ''), 200)}" if dtypes else "")

    def _advice(self) -> str:
        if self._compiles:
            return "It runs only under XLA: export it with jit_compile=True."
        if any(kernel.constraint for kernel in kernels.on(self._registered, kernels.local_devices())):
            return f"Before you export again, cast to a dtype that dynops.describe({self._spec.name!r}) lists."
        others = sorted({each.device_type for each in self._registered if not each.device_type.startswith("XLA")})
        if others:
            return f"Run it on a {_text.listing(others)}, or export it again for the CPU."
        return "Export it again without this op, or write a fallback for it and pass --import MODULE."


def _with_new_shapes(graph: ModelGraph, repair: Repair, rewriter: Rewriter, fault: Fault) -> None:
    """The op's shape function was wrong for the node, and so may be the shapes that were recorded after it."""
    repair(rewriter, fault)
    rewriter.together(functools.partial(_forget_shapes, graph), fault)


def _forget_shapes(graph: ModelGraph, rewriter: Rewriter, faults: list[Fault]) -> None:
    pending, seen = [(fault.body, fault.node.name) for fault in faults], set()
    while pending:
        body, name = pending.pop()
        if (body.name, name) not in seen:
            seen.add((body.name, name))
            body.nodes[name].attr.pop("_output_shapes", None)
            pending += ((where, user.name) for where, user, _ in graph.walker.users(body, name))
