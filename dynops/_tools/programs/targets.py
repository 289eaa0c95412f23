"""What keeps a node from a CPU, from XLA, from tf.vectorized_map or from TFLite."""

import functools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import tensorflow as tf

from dynops._core import _text, _tf
from dynops._core._errors import CheckError, NoKernelError
from dynops._core.check.node import Node, stored
from dynops._core.dispatch.convert import Staged
from dynops._core.schema import availability, kernels, registry
from dynops._repairs import chains, fallbacks, graph_facts, rules
from dynops._repairs.rules import LONG_SUM, NO_KERNEL, Site
from dynops._repairs.terms.bound import Facts
from dynops._repairs.verdict import Judge
from dynops._tools.models.faults import BAD_CALL, Fault
from dynops._tools.models.kinds.verdicts import REWRITTEN
from dynops._tools.programs import hooks
from dynops._tools.programs.walk import INPUTS, Visit


def fault(op: str, kind: str, detail: str, location: str, is_mended: bool = False) -> Fault:
    """`is_mended` says whether `install` is the way out."""
    repair: Any = hooks.install if is_mended else None
    return Fault(op, kind, detail, repair=repair, location=location)


class TargetFaults:
    """Finds the problems and the notes of a function's nodes."""

    def __init__(self, target: str, visits: Sequence[Visit]) -> None:
        kernels.register_xla()
        ops = {visit.node.type for visit in visits}
        self._site = Site(is_program=True, ops=ops, kernels_of=functools.cache(kernels.of))
        self._vectorized = _tf.vectorized_ops() if target == "vectorized_map" else None
        self.problems: list[Fault] = []
        self.notes: list[Fault] = []
        for visit in visits:
            self._visit(visit)

    def _visit(self, visit: Visit) -> None:
        op = visit.node.type
        spec = registry.find(op)
        if spec is None or op in REWRITTEN or op == "Placeholder":
            return
        node = stored(spec, visit.node.node_def)
        # What depends on nothing is folded with the CPU's kernels before XLA sees it.
        if visit.is_compiled and visit.depends:
            self._under_xla(node, visit)
        else:
            self._judge(node, visit, is_compiled=False)
        is_batched = visit.depends & INPUTS or spec.is_stateful
        if self._vectorized is not None and op not in self._vectorized and is_batched:
            detail = "tf.vectorized_map has no converter for it, and runs it in a loop. Call it on the batch outside."
            self.problems.append(fault(op, "not vectorized", detail, visit.location))

    def _under_xla(self, node: Node, visit: Visit) -> None:
        spec, fallback = node.spec, fallbacks.of_node(node)
        if availability.compiles(spec, node.attrs, self._site.kernels_of):
            if any(rule.under_xla for rule in rules.of(spec.name).rules):
                self._judge(node, visit, is_compiled=True)
            return
        is_mended = bool(fallback and fallback.compiles)
        detail = "XLA cannot compile it."
        if kernels.on_xla(self._site.kernels_of(spec.name)):
            detail = "XLA cannot compile it for these dtypes."
        if not is_mended and _is_sized_by_data(visit.node):
            detail += " The size of its result depends on the data. Call it outside the compiled function."
        elif not is_mended:
            others = "".join(f"use {other.name}, " for other in availability.compiled_versions(spec))
            detail += f" Call it outside the compiled function, {others}or write a fallback for it."
        self.problems.append(fault(spec.name, "no XLA kernel", detail, visit.location, is_mended))

    def _judge(self, node: Node, visit: Visit, is_compiled: bool) -> None:
        spec, operation = node.spec, visit.node
        facts = _facts(node, operation)
        is_folded = visit.is_compiled and not is_compiled
        is_settled = is_folded or chains.MENDED in operation.node_def.attr
        try:
            verdict = Judge(node, self._site, () if is_settled else None).verdict(facts, is_compiled)
        except (CheckError, NoKernelError) as error:
            detail = str(error).removeprefix(f"{spec.name}: ")
            self.problems.append(fault(spec.name, BAD_CALL, detail, visit.location))
            return
        is_for_the_cpu = facts.device() in ("", "CPU")
        fails = False
        for rule, cause in verdict.causes():
            kind = cause.kind if cause.kind in (NO_KERNEL, LONG_SUM) else "unfit kernel"
            is_mended = is_for_the_cpu and rule in (*verdict.stand_in, *verdict.after)
            found = self.problems if cause.is_certain else self.notes
            found.append(fault(spec.name, kind, cause.text, visit.location, is_mended))
            fails = fails or cause.is_certain
        if not (fails or self._has_kernel(node, visit.is_compiled)):
            detail = availability.missing(spec, node.attrs) or "It has a kernel, but not for a CPU."
            self.problems.append(fault(spec.name, NO_KERNEL, detail, visit.location))

    def _has_kernel(self, node: Node, is_compiled: bool) -> bool:
        """oneDNN takes over some layouts for which the registry has no kernel, so only the dtypes count."""
        devices = [*kernels.CPU, kernels.XLA] if is_compiled else kernels.CPU
        return kernels.take_dtypes(kernels.on(self._site.kernels_of(node.spec.name), devices), node.attrs)


def _is_sized_by_data(operation: tf.Operation) -> bool:
    """Whether its inputs' shapes are known, and do not tell those of its results."""
    has_inputs = bool(operation.inputs) and all(tensor.shape.is_fully_defined() for tensor in operation.inputs)
    return has_inputs and not all(tensor.shape.is_fully_defined() for tensor in operation.outputs)


def _facts(node: Node, operation: tf.Operation) -> Facts:
    """Those that a live call has, and what reads the node."""

    def is_read(name: str) -> bool:
        return any(output.consumers() for output, own in zip(operation.outputs, node.output_names) if own == name)

    known = graph_facts.of(node, [Staged(tensor, _tf.static_dims(tensor)) for tensor in operation.inputs])
    return known._replace(
        is_read=is_read,
        readers=lambda past: list(_readers(operation, past)),
        device=lambda: tf.DeviceSpec.from_string(operation.device).device_type or "",
    )


def _readers(operation: tf.Operation, past: Collection[str]) -> Iterator[str | None]:
    """What a function does with an argument, or its caller with a result, is not followed."""
    graph = operation.graph
    for output in operation.outputs:
        if graph.outer_graph.building_function and any(output is result for result in graph.outputs):
            yield None
        for reader in output.consumers():
            if reader.type in past:
                yield from _readers(reader, past)
            else:
                yield None if registry.get(reader.type).holds_objects else reader.type


def of_tflite(function: _tf.ConcreteFunction, visits: Sequence[Visit]) -> Iterator[Fault]:
    """What the converter refuses, with only its builtin ops."""
    holder = tf.Module()
    holder.used = list(function.variables)
    try:
        tf.lite.TFLiteConverter.from_concrete_functions([function], holder).convert()
        return
    except Exception as error:  # its class is not public, and the steps before it raise others
        reports, message = getattr(error, "errors", ()), _text.failure(error, 400)
    names: dict[str, set[str]] = {}
    for report in reports:
        called = (entry.name.partition("@")[0] for entry in report.location.call)
        names.setdefault(report.operator.name.removeprefix("tf."), set()).update(called)
    if len(names) > 1:
        names.pop("Const", None)  # it stays TensorFlow's own only because another such op reads it
    blamed = False
    for op, named in names.items():
        same = [visit for visit in visits if visit.node.type == op]
        detail = "TFLite has no builtin for it with these attrs and dtypes. Allow tf.lite.OpsSet.SELECT_TF_OPS."
        located = [visit for visit in same if any(name.endswith(visit.node.name) for name in named)] or same
        for location in [visit.location for visit in located] or (["a node that the converter makes"] if op else []):
            blamed = True
            yield fault(op, "no TFLite op", detail, location)
    if not blamed:
        yield fault("", "not converted", message, "the converter")
