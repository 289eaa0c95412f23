"""Whether an op can run here, from TensorFlow's kernel registry, and what to use if it cannot."""

import collections
import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from dynops import _attrs, _registry, _text, _tf
from dynops._errors import GraphOnlyError, NoKernelError, RemovedError
from dynops._spec import Spec

Kernel = Any  # a KernelDef

XLA = "XLA_CPU_JIT"
# Replacements that an OpDef's deprecation note gives wrongly or not at all.
_REPLACEMENTS = {
    "PlaceholderV2": "Placeholder",
    "TensorArrayScatter": "TensorArrayScatterV3",
    "TensorArrayConcat": "TensorArrayConcatV3",
    "TileGrad": "Sum",
    "RandomCrop": None,
}
# Twins whose names follow no pattern.
_RESOURCE_TWINS = {
    "Variable": "VarHandleOp",
    "VariableV2": "VarHandleOp",
    "IsVariableInitialized": "VarIsInitializedOp",
}


def of(op: str) -> list[Kernel]:
    """The kernels of one op. XLA's are registered only once the eager context is initialised."""
    return list(_tf.get_registered_kernels_for_op(op).kernel)


def by_op() -> Mapping[str, list[Kernel]]:
    """The kernels of all ops, XLA's included."""
    _tf.context.ensure_initialized()
    table = collections.defaultdict(list)
    for kernel in _tf.get_all_registered_kernels().kernel:
        table[kernel.op].append(kernel)
    return table


@functools.cache
def local_devices() -> frozenset[str]:
    """The device types of this machine. Asking does not initialise the runtime."""
    return frozenset(device.device_type for device in tf.config.list_physical_devices())


def on(kernels: Iterable[Kernel], devices: Iterable[str], label: str = "") -> list[Kernel]:
    """Those kernels that a node with this kernel label can use on any of the device types."""
    types = set(devices)
    if types - {XLA}:
        types.add("DEFAULT")  # serves every real device that has no kernel of its own
    return [kernel for kernel in kernels if kernel.device_type in types and kernel.label == label]


def on_xla(kernels: Iterable[Kernel]) -> list[Kernel]:
    return on(kernels, [XLA])


def accepts(kernels: Iterable[Kernel], attrs: Mapping[str, Any]) -> bool:
    """Whether any of the kernels takes these attr values, which are in normal form."""

    def satisfied(constraint: Any) -> bool:
        if constraint.name not in attrs:
            return False
        allowed, value = constraint.allowed_values.list, attrs[constraint.name]
        pool = [*allowed.type, *allowed.s, *allowed.i, *allowed.b]
        items = value if isinstance(value, tuple) else (value,)
        return all(getattr(item, "as_datatype_enum", item) in pool for item in items)

    return any(all(map(satisfied, kernel.constraint)) for kernel in kernels)


def dtypes(spec: Spec, kernels: Sequence[Kernel]) -> dict[str, list[str]]:
    """For each type attr that the kernels or the OpDef restrict, the dtypes that some kernel takes."""
    taken = [{c.name: c.allowed_values.list.type for c in kernel.constraint} for kernel in kernels]
    found = {}
    for attr in spec.attrs.values():
        if attr.kind != "type":
            continue
        if all(attr.name in constraints for constraints in taken):
            enums = {enum for constraints in taken for enum in constraints[attr.name]}
            enums = enums.intersection(attr.allowed or enums)
        elif not (enums := set(attr.allowed)):
            continue
        found[attr.name] = [tf.as_dtype(enum).name for enum in sorted(enums)]
    return found


def replacement(spec: Spec) -> str | None:
    """The op to use instead of a removed one, or of one with ref arguments."""
    name = spec.name
    if spec.removal is not None:
        if name in _REPLACEMENTS:
            return _REPLACEMENTS[name]
        candidates = re.findall(r"\b[A-Z]\w+", spec.removal)
    elif spec.ref_args:
        candidates = [
            _RESOURCE_TWINS.get(name, "Resource" + name),
            *(name + suffix for suffix in ("VariableOp", "V2", "V3")),
            name.replace("Ref", ""),
        ]
    else:
        return None
    specs = filter(None, map(_registry.known, candidates))
    return next((other.name for other in specs if other.removal is None and not other.ref_args), None)


def removal_advice(spec: Spec) -> str:
    other = replacement(spec)
    return f"Use {other}." if other else _text.printable(_text.clip(spec.removal or "", 300)).rstrip(".") + "."


def refuse_removed(spec: Spec) -> None:
    if spec.removal is not None:
        raise RemovedError(f"{spec.name} was removed from TensorFlow. {removal_advice(spec)}")


def refuse_graph_only(spec: Spec) -> None:
    if refs := spec.ref_args:
        other = replacement(spec)
        advice = f"Use {other}, or build" if other else "Build"
        raise GraphOnlyError(
            f"{spec.name} cannot run eagerly, because '{refs[0].keyword}' is a ref. "
            f"{advice} it in a graph with scope=dynops.Scope()."
        )


def missing(spec: Spec, attrs: Mapping[str, Any]) -> NoKernelError | None:
    """The error for an eager call for which this machine has no kernel; None if it has one."""
    everywhere = of(spec.name)
    devices = sorted(local_devices())
    kernels = on(everywhere, devices)
    if accepts(kernels, attrs):
        return None
    place = _text.listing(devices)
    compiled = "It runs under XLA: call it inside tf.function(jit_compile=True)."
    xla_accepts = accepts(on_xla(everywhere), attrs)
    if not kernels:
        others = sorted({k.device_type for k in everywhere if not k.device_type.startswith("XLA")} - {*devices})
        if xla_accepts:
            advice = compiled
        elif others:
            advice = f"It has kernels for {_text.listing(others, 'and')}."
        else:
            advice = "It can be added to a graph, or be given a fallback with dynops.fallback."
        return NoKernelError(f"{spec.name} has no {place} kernel in TensorFlow {tf.__version__}. {advice}")

    # Blame one attr, if changing it alone would do.
    for name, taken in dtypes(spec, kernels).items():
        attr = spec.attrs[name]
        fits = [d for d in taken if accepts(kernels, {**attrs, name: tf.as_dtype(d)})]
        if fits:
            given = _text.clip(_attrs.show(attr, attrs[name]).replace("tf.", ""), 80)
            advice = f"On {place}, {name} can be {_text.listing(fits)}. Cast with tf.cast."
            return NoKernelError(f"{spec.name} has no {place} kernel for {name}={given}. {advice}")
    constrained = sorted({c.name for kernel in kernels for c in kernel.constraint} & attrs.keys())
    given = ", ".join(f"{name}={_attrs.show(spec.attrs[name], attrs[name])}" for name in constrained)
    advice = compiled if xla_accepts else f"dynops.describe({spec.name!r}) lists the dtypes that run."
    return NoKernelError(f"{spec.name} has no {place} kernel for {_text.clip(given, 200)}. {advice}")
