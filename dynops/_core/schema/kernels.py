"""TensorFlow's registry of kernels."""

import collections
import contextlib
import contextvars
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from dynops._core import _tf
from dynops._core.schema import records
from dynops._core.schema.spec import Spec

Kernel = Any  # a KernelDef

XLA = "XLA_CPU_JIT"
CPU = frozenset({"CPU"})

_only_cpu = contextvars.ContextVar("only_cpu", default=False)


@functools.cache
def register_xla() -> None:
    """TensorFlow itself registers XLA's kernels only when it first places an op."""
    _tf.register_xla_kernels()


def of(op: str) -> list[Kernel]:
    """The kernels of one op. XLA's may be missing until `register_xla` is called."""
    return list(_tf.get_registered_kernels_for_op(op).kernel)


def registered() -> list[Kernel]:
    """The kernels of all ops, on the same terms."""
    return list(_tf.get_all_registered_kernels().kernel)


def by_op() -> Mapping[str, list[Kernel]]:
    """The kernels of all ops, XLA's included."""
    register_xla()
    table = collections.defaultdict(list)
    for kernel in registered():
        table[kernel.op].append(kernel)
    return table


def local_devices() -> frozenset[str]:
    """The device types of this machine that the user has not hidden. Asking does not start the runtime."""
    return CPU if _only_cpu.get() else frozenset(device.device_type for device in tf.config.get_visible_devices())


@contextlib.contextmanager
def only_cpu() -> Iterator[None]:
    """In here, `local_devices` tells of no other."""
    token = _only_cpu.set(True)
    try:
        yield
    finally:
        _only_cpu.reset(token)


def on(kernels: Iterable[Kernel], devices: Iterable[str], label: str = "") -> list[Kernel]:
    """Those kernels that a node with this kernel label can use on any of the device types."""
    types = set(devices)
    if types - {XLA}:
        types.add("DEFAULT")  # serves every real device that has no kernel of its own
    return [k for k in kernels if k.device_type in types and k.label == label and not is_noop(k)]


class Placement:
    """Where TensorFlow runs the calls of one op with the same attrs."""

    def __init__(self, op: str, attrs: Mapping[str, Any]) -> None:
        self._op, self._attrs = op, attrs

    def is_cpu(self, pinned: str) -> bool:
        """`pinned` is the type of the device that a call is pinned to, or "". Without one, any other is preferred."""
        if pinned:
            return pinned == "CPU"
        others = local_devices() - CPU
        return not (others and others & self._devices_with_kernels)

    @functools.cached_property
    def _devices_with_kernels(self) -> set[str]:
        registered = of(self._op)
        devices = {kernel.device_type for kernel in registered}
        return {device for device in devices if accepts(on(registered, [device]), self._attrs)}


def is_noop(kernel: Kernel) -> bool:
    """Whether it does nothing, and so leaves its outputs empty."""
    return records.of(kernel.op).running.has_noop_kernels and _tf.does_nothing(kernel)


def on_xla(kernels: Iterable[Kernel]) -> list[Kernel]:
    return on(kernels, [XLA])


def accepts(kernels: Iterable[Kernel], attrs: Mapping[str, Any]) -> bool:
    """Whether any of the kernels takes these attr values, which are in normal form."""
    return any(all(_is_met(constraint, attrs) for constraint in kernel.constraint) for kernel in kernels)


def take_dtypes(kernels: Iterable[Kernel], attrs: Mapping[str, Any]) -> bool:
    """The same for the dtypes alone."""
    on_dtypes = ([each for each in kernel.constraint if each.allowed_values.list.type] for kernel in kernels)
    return any(all(_is_met(constraint, attrs) for constraint in constraints) for constraints in on_dtypes)


def _is_met(constraint: Any, attrs: Mapping[str, Any]) -> bool:
    if constraint.name not in attrs:
        return False
    allowed, value = constraint.allowed_values.list, attrs[constraint.name]
    pool = [*allowed.type, *allowed.s, *allowed.i, *allowed.b]
    items = value if isinstance(value, tuple) else (value,)
    return all(getattr(item, "as_datatype_enum", item) in pool for item in items)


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
