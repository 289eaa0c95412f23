"""Whether an op's own kernel can run here, and what to use if it cannot."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from dynops._core import _text
from dynops._core._errors import GraphOnlyError, NoKernelError, RemovedError
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import kernels, records, registry
from dynops._core.schema.kernels import Kernel
from dynops._core.schema.spec import Spec

# From those that run best to those that do not run.
NATIVE = "native"
XLA_ONLY = "XLA only"
GRAPH_ONLY = "graph only"
NO_KERNEL = "no kernel"
REMOVED = "removed"

_UNDER_XLA = "It runs under XLA: call it inside tf.function(jit_compile=True)."


def status(
    spec: Spec,
    attrs: Mapping[str, Any] | None = None,
    registered: Sequence[Kernel] | None = None,
    label: str = "",
    producer: int = tf.version.GRAPH_DEF_VERSION,
) -> str:
    """How the op runs on this machine without a fallback, with these attrs or, for None, with any.

    `registered` has the op's kernels, if they are at hand. `label` is a node's kernel label, and
    `producer` the version of its graph: one from before an op's removal may still use it.
    """
    registered = kernels.of(spec.name) if registered is None else registered
    is_removed = 0 < spec.op_def.deprecation.version <= producer
    is_usable = not (is_removed or records.of(spec.name).running.unusable)

    def any_takes(usable: Sequence[Kernel]) -> bool:
        return bool(usable) if attrs is None else kernels.accepts(usable, attrs)

    if is_usable and any_takes(kernels.on(registered, kernels.local_devices(), label)):
        return GRAPH_ONLY if spec.ref_args else NATIVE
    if is_removed:
        return REMOVED
    return XLA_ONLY if any_takes(kernels.on_xla(registered)) else NO_KERNEL


def replacement(spec: Spec) -> str | None:
    """The op to use instead of one that was removed, has ref arguments, or has a successor that mends it."""
    name = spec.name
    if (recorded := records.of(name).docs.replacement) is not None:
        return recorded or None
    if spec.removal is None and not spec.ref_args:
        return None
    if spec.removal is not None:
        candidates = re.findall(r"\b[A-Z]\w+", spec.removal)
    else:
        suffixed = (name + suffix for suffix in ("VariableOp", "V2", "V3"))
        candidates = ["Resource" + name, *suffixed, name.replace("Ref", "")]
    specs = filter(None, map(registry.known, candidates))
    return next((other.name for other in specs if other.removal is None and not other.ref_args), None)


def compiles(spec: Spec, attrs: Mapping[str, Any], kernels_of: Callable[[str], Any] = kernels.of) -> bool:
    """Whether XLA has a kernel for it."""
    kernels.register_xla()
    return kernels.accepts(kernels.on_xla(kernels_of(spec.name)), attrs)


def compiled_versions(spec: Spec) -> Iterator[Spec]:
    """Other versions of the op that XLA can compile, if it cannot compile this one."""
    kernels.register_xla()
    others = registry.versions(spec)
    if others and not kernels.on_xla(kernels.of(spec.name)):
        yield from (other for other in others if kernels.on_xla(kernels.of(other.name)))


def removal_advice(spec: Spec) -> str:
    other = replacement(spec)
    return f"Use {other}." if other else _text.printable(_text.clip(spec.removal or "", 300)).rstrip(".") + "."


def refuse_unusable(spec: Spec, producer: int = tf.version.GRAPH_DEF_VERSION) -> None:
    if 0 < spec.op_def.deprecation.version <= producer:
        raise RemovedError(f"{spec.name} was removed from TensorFlow. {removal_advice(spec)}")
    if reason := records.of(spec.name).running.unusable:
        raise NoKernelError(f"{spec.name} cannot run. {reason}")


def refuse_noop(spec: Spec, attrs: Mapping[str, Any]) -> None:
    """The runtime refuses a call that has no kernel, but not one whose kernel does nothing."""
    reason = records.of(spec.name).running.has_noop_kernels and missing(spec, attrs)
    if reason:
        raise NoKernelError(reason)


def refuse_graph_only(spec: Spec) -> None:
    if refs := spec.ref_args:
        other = replacement(spec)
        advice = f"Use {other}, or build" if other else "Build"
        raise GraphOnlyError(
            f"{spec.name} cannot run eagerly, because '{refs[0].keyword}' is a ref. "
            f"{advice} it in a graph with scope=dynops.Scope()."
        )


def missing(spec: Spec, attrs: Mapping[str, Any]) -> str | None:
    """Why this machine has no kernel for an eager call, and what would run; None if it has one."""
    kernels.register_xla()
    everywhere = kernels.of(spec.name)
    found = status(spec, attrs, everywhere)
    if found not in (XLA_ONLY, NO_KERNEL):
        return None
    devices = sorted(kernels.local_devices())
    usable, place = kernels.on(everywhere, devices), _text.listing(devices)
    if kernels.accepts(filter(kernels.is_noop, everywhere), attrs):
        return f"{spec.name} has only a kernel that does nothing. It runs with oneDNN: set TF_ENABLE_ONEDNN_OPTS=1."
    if not usable:
        others = sorted({k.device_type for k in everywhere if not k.device_type.startswith("XLA")} - {*devices})
        if found == XLA_ONLY:
            advice = _UNDER_XLA
        elif others:
            advice = f"It has kernels for {_text.listing(others, 'and')}. To run it here, give it a dynops.fallback."
        else:
            advice = "It can be added to a graph, or be given a fallback with dynops.fallback."
        return f"{spec.name} has no {place} kernel in TensorFlow {tf.__version__}. {advice}"

    # Blame one attr, if changing it alone would do. One that is set comes first, since that needs no cast.
    choices = kernels.dtypes(spec, usable)
    for name in sorted(choices, key=lambda name: spec.attrs[name].inferred):
        fits = [dtype for dtype in choices[name] if kernels.accepts(usable, {**attrs, name: tf.as_dtype(dtype)})]
        if not fits:
            continue
        given = _text.clip(attr_values.show(spec.attrs[name], attrs[name]).replace("tf.", ""), 80)
        if spec.attrs[name].inferred:
            advice = _dtype_advice(f"On {place}, {name} can be", fits, attrs[name], found == XLA_ONLY)
        else:
            advice = f"For these inputs, set {name} to {_text.listing(fits)}." + f" {_UNDER_XLA}" * (found == XLA_ONLY)
        return f"{spec.name} has no {place} kernel for {name}={given}. {advice}"
    constrained = sorted({c.name for kernel in usable for c in kernel.constraint} & attrs.keys())
    given = ", ".join(f"{name}={attr_values.show(spec.attrs[name], attrs[name])}" for name in constrained)
    advice = _UNDER_XLA if found == XLA_ONLY else f"dynops.describe({spec.name!r}) lists the dtypes that run."
    return f"{spec.name} has no {place} kernel for {_text.clip(given, 200)}. {advice}"


def _dtype_advice(start: str, fits: Sequence[str], given: Any, compiles: bool) -> str:
    """What keeps the call's values comes first."""
    listed = f"{start} {_text.listing(fits)}"
    wider = [name for name in fits if isinstance(given, tf.DType) and _holds_all(tf.as_dtype(name), given)]
    if wider:
        cast = f"Cast to {min(wider, key=lambda name: tf.as_dtype(name).size)} with tf.cast, which loses nothing."
        return f"{listed}. {cast} {_UNDER_XLA}" if compiles else f"{listed}. {cast}"
    narrowing = f"{listed}, but tf.cast to that may change the values."
    return f"{_UNDER_XLA} {narrowing}" if compiles else narrowing


def _holds_all(wide: tf.DType, narrow: tf.DType) -> bool:
    """Whether each value of one dtype is a value of another of its kind."""
    if wide.is_integer and narrow.is_integer:
        return bool(wide.min <= narrow.min and wide.max >= narrow.max)
    is_float = narrow.is_floating and wide.is_floating
    return bool((is_float or (narrow.is_complex and wide.is_complex)) and wide.size > narrow.size)
