"""What keeps a node from a CPU, from XLA, from tf.vectorized_map or from TFLite. TensorFlow itself is asked."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from dynops._core import _text, _tf
from dynops._core._errors import CheckError, NoKernelError
from dynops._core.check import shapes
from dynops._core.check.node import Node, stored
from dynops._core.dispatch import shape_check
from dynops._core.dispatch.convert import Staged
from dynops._core.schema import availability, kernels, records, registry
from dynops._oplib import halves, layouts_
from dynops._repairs import bodies, verdict
from dynops._repairs.requirements import BoundRequirements
from dynops._tools.models.faults import Fault
from dynops._tools.models.kinds.ops import REWRITTEN
from dynops._tools.programs import hooks
from dynops._tools.programs.walk import INPUTS, Visit


def fault(op: str, kind: str, detail: str, location: str, is_mended: bool = False) -> Fault:
    """`is_mended` says whether `install` is the way out."""
    repair: Any = hooks.install if is_mended else None
    return Fault(op, kind, detail, repair=repair, location=location)


class TargetJudge:
    """Asks each registry once for each op."""

    def __init__(self, target: str) -> None:
        kernels.register_xla()
        self._kernels = functools.cache(kernels.of)
        self._vectorized = _tf.vectorized_ops() if target == "vectorized_map" else None

    def faults(self, visit: Visit) -> Iterator[Fault]:
        op = visit.node.type
        if (spec := registry.find(op)) is None or op in REWRITTEN:
            return
        node = stored(spec, visit.node.node_def)
        # What depends on nothing is folded with the CPU's kernels before XLA sees it.
        found = self._under_xla(node) if visit.is_compiled and visit.depends else self._on_a_cpu(node, visit)
        yield from (fault(op, kind, detail, visit.location, is_mended) for kind, detail, is_mended in found)
        if self._vectorized is not None and op not in self._vectorized and self._needs_converter(visit):
            detail = "tf.vectorized_map has no converter for it, and runs it in a loop. Call it on the batch outside."
            yield fault(op, "not vectorized", detail, visit.location)

    @staticmethod
    def _needs_converter(visit: Visit) -> bool:
        is_reached = visit.depends & INPUTS or visit.node.op_def.is_stateful
        return bool(is_reached and visit.node.type != "Placeholder")

    def _under_xla(self, node: Node) -> Iterator[tuple[str, str, bool]]:
        spec, fallback = node.spec, records.of(node.spec.name).running.fallback
        compiled = kernels.on_xla(self._kernels(spec.name))
        if spec.name == "Placeholder" or kernels.accepts(compiled, node.attrs):
            return
        is_mended = bool(fallback and fallback.compiles)
        others = "".join(f"use {other.name}, " for other in availability.compiled_versions(spec))
        advice = f" Call it outside the compiled function, {others}or write a fallback for it."
        what = "XLA cannot compile it for these dtypes." if compiled else "XLA cannot compile it."
        yield "no XLA kernel", what + ("" if is_mended else advice), is_mended

    def _on_a_cpu(self, node: Node, visit: Visit) -> Iterator[tuple[str, str, bool]]:
        spec, record, inputs = node.spec, records.of(node.spec.name), list(visit.node.inputs)
        registered = self._kernels(spec.name)
        has_kernel = kernels.accepts(kernels.on(registered, ["CPU"]), layouts_.as_repaired(spec.name, node.attrs))
        facts = shapes.facts(
            node, inputs, lambda i: shapes.static(inputs[i]), lambda i: shape_check.known_value(inputs[i])
        )
        try:
            BoundRequirements(node, record.checks.requirements).check(facts)
            is_ours = bodies.SCOPE in visit.node.name.split("/")[:-1]
            needs_choice = not record.running.is_kernel_alone or halves.is_needed(spec, node.attrs, registered)
            is_chosen = needs_choice and not (is_ours or visit.is_compiled)
            chosen = verdict.of(node, is_eager=False, is_program=True) if is_chosen else None
        except (CheckError, NoKernelError) as error:
            yield "bad call", str(error).removeprefix(f"{spec.name}: "), False
            return
        stand_in = chosen and chosen.stand_in_for(facts, [Staged(tensor, None) for tensor in inputs])
        if causes := [cause.text for cause in (stand_in.causes if stand_in else ()) if cause.is_certain]:
            is_left_alone = tf.DeviceSpec.from_string(visit.node.device).device_type not in (None, "CPU")
            yield "unfit kernel" if has_kernel else "no kernel", " ".join(causes), not is_left_alone
        elif not (has_kernel or (visit.is_compiled and kernels.accepts(kernels.on_xla(registered), node.attrs))):
            yield "no kernel", availability.missing(spec, node.attrs) or "It has a kernel, but not for a CPU.", False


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
