"""The faults of single nodes."""

import functools
import re
from collections.abc import Collection, Iterator
from typing import Any

import tensorflow as tf

from dynops import _text
from dynops._check.node import stored_attrs
from dynops._errors import CheckError
from dynops._models import layouts
from dynops._models.faults import IMPORT, NEVER, OUTDATED, PLACEMENT, RUN, SESSION, Fault
from dynops._oplib import packages
from dynops._schema import attrs as attr_values
from dynops._schema import availability, kernels, records, registry
from dynops._schema.spec import Attr, Spec

_EXPORT = "Export the model again from its code"


class Judge:
    """Finds the faults of the nodes of one graph, once for each op and combination of attrs."""

    def __init__(self, producer: int) -> None:
        self._producer = producer
        self._verdicts: dict[Any, list[Fault]] = {}

    def faults(self, node: Any, compiled: Collection[bool]) -> list[Fault]:
        """`compiled` says whether the node runs under XLA, outside it, or both."""
        # Of a tensor, which may be large, only the presence matters. Private attrs but the label do not.
        attrs = sorted(
            (name, b"" if value.HasField("tensor") else value.SerializeToString())
            for name, value in node.attr.items()
            if name[:1] != "_" or name == "_kernel"
        )
        key = (node.op, node.device, frozenset(compiled), *attrs)
        if key not in self._verdicts:
            self._verdicts[key] = [*self._of_op(node, compiled), *_of_device(node)]
        return self._verdicts[key]

    def _of_op(self, node: Any, compiled: Collection[bool]) -> Iterator[Fault]:
        op, record = node.op, records.of(node.op)
        spec = registry.known(op)
        if spec is None or spec.name != op:
            yield Fault(
                op, "unknown op", f"It is not registered. {packages.way_out(op)}", IMPORT, record.models.equivalent
            )
            return
        for name in node.attr:
            if name not in spec.attrs and not name.startswith("_"):
                detail = f"This TensorFlow ignores {_text.brief(name)}. If results depend on it, use a later one."
                yield Fault(op, "unknown attr", detail, NEVER)
        if any(value.placeholder for value in node.attr.values()):
            return  # its function's caller sets the attrs
        if invalid := [found for attr in spec.attrs.values() if (found := _invalid(spec, attr, node))]:
            yield from (Fault(op, "invalid attr", f"{found} {_EXPORT}.", IMPORT) for found in invalid)
            return
        attrs = stored_attrs(spec, node.attr, [name for name, attr in spec.attrs.items() if attr.kind != "tensor"])
        yield from self._of_kernel(spec, node, attrs, compiled)
        if record.models.needs_python:
            detail = f"It calls Python code (py_function), which is not saved. {_EXPORT}, with TensorFlow ops for it."
            yield Fault(op, "Python code", detail)

    def _of_kernel(self, spec: Spec, node: Any, attrs: dict[str, Any], compiled: Collection[bool]) -> Iterator[Fault]:
        op, record, registered = spec.name, records.of(spec.name), _kernels(registry.size())[spec.name]
        label = node.attr["_kernel"].s.decode(errors="replace") if "_kernel" in node.attr else ""
        status = availability.status(spec, attrs, registered, label, self._producer)
        fallback = (
            record.running.fallback if record.running.fallback and not record.running.fallback.in_python else None
        )
        runs_natively = status in (availability.NATIVE, availability.GRAPH_ONLY)
        if spec.removal is not None:
            stage = IMPORT if spec.op_def.deprecation.version <= self._producer else OUTDATED
            yield Fault(op, "removed", availability.removal_advice(spec), stage, record.models.equivalent or fallback)
            if stage == IMPORT or runs_natively or record.models.equivalent or fallback:
                return
        compiles = kernels.accepts(kernels.on_xla(registered), attrs)
        if True in compiled and not compiles and (runs_natively or (fallback and not fallback.compiles)):
            twin = "".join(f"use {other.name}, or " for other in availability.compiled_twins(spec))
            detail = f"XLA cannot compile it. Before you export again, {twin}leave out jit_compile=True."
            yield Fault(op, "no XLA kernel", detail)
        elif not (runs_natively or record.models.is_rewritten or (compiles and False not in compiled)):
            yield Fault(op, "no kernel", _missing(spec, attrs, registered, status, compiles), PLACEMENT, fallback)
        if False in compiled and runs_natively and layouts.lacks_kernel(spec, attrs):
            detail = (
                f"No kernel on this machine takes it with channels first ({attrs['data_format'].decode()}). "
                "With channels last, it runs everywhere."
            )
            yield Fault(op, "data format", detail, RUN, layouts.Transposing(op), is_local=True)


@functools.lru_cache(maxsize=1)
def _kernels(registry_size: int) -> Any:
    return kernels.by_op()


def _invalid(spec: Spec, attr: Attr, node: Any) -> str | None:
    if attr.name not in node.attr:
        return f"It lacks the attr '{attr.name}', which has no default." if attr.default is None else None
    proto = node.attr[attr.name]
    if proto.WhichOneof("value") not in (attr_values.field(attr), *[None] * attr.is_list):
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


def _missing(spec: Spec, attrs: dict[str, Any], registered: Any, status: str, compiles: bool) -> str:
    devices = sorted(kernels.local_devices())
    usable = kernels.on(registered, devices)
    constrained = sorted({constraint.name for kernel in usable for constraint in kernel.constraint} & attrs.keys())
    dtypes = ", ".join(f"{name}={attr_values.show(spec.attrs[name], attrs[name])}" for name in constrained)
    detail = f"There is none for {_text.listing(devices)}"
    detail += f" with {_text.clip(dtypes.replace('tf.', ''), 200)}." if dtypes else "."
    if status == availability.FALLBACK and (fallback := records.of(spec.name).running.fallback):
        return detail + " Its fallback runs in Python: export only the signatures that predict." * fallback.in_python
    if compiles:
        return f"{detail} It runs only under XLA: export it with jit_compile=True."
    if dtypes:
        return f"{detail} Before you export again, cast to a dtype that dynops.describe({spec.name!r}) lists."
    if others := sorted({k.device_type for k in registered if not k.device_type.startswith("XLA")}):
        return f"{detail} Run it on a {_text.listing(others)}, or export it again for the CPU."
    return f"{detail} Export it again without this op, or write a fallback for it and pass --import MODULE."


def _of_device(node: Any) -> Iterator[Fault]:
    if not node.device:
        return
    try:
        wanted = tf.DeviceSpec.from_string(re.sub(r"/(cpu|gpu):", lambda m: m[0].upper(), node.device))
        is_here = wanted.job in (None, "localhost") and not wanted.replica and not wanted.task
        kind = wanted.device_type
        is_present = kind is None or (wanted.device_index or 0) < len(tf.config.list_logical_devices(kind))
    except ValueError:
        is_here = is_present = False
    if not (is_here and is_present):
        detail = f"It is pinned to {_text.brief(node.device)}, which this machine lacks."
        yield Fault(node.op, "absent device", detail, SESSION if is_here else PLACEMENT, None, "clear_devices", True)
