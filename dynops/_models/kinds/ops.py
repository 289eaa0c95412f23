"""Ops that are unknown, removed or without a kernel, attrs that are wrong, and Python code."""

import collections
from collections.abc import Collection, Iterator
from typing import Any

from dynops import _text, _tf
from dynops._check.guard import Guard
from dynops._check.node import Node, stored_attrs
from dynops._errors import CheckError
from dynops._models import graphs
from dynops._models.faults import EXPORT, IMPORT, NEVER, OUTDATED, PLACEMENT, Fault, Finding, replacing
from dynops._models.graphs import Body
from dynops._models.kinds import layouts
from dynops._models.scene import Scene
from dynops._schema import attrs as attr_values
from dynops._schema import availability, kernels, records, registry
from dynops._schema.spec import Attr, Spec

_PYTHON = "Python code"
_ANY_OP = "If it is a custom op, pass --load LIBRARY.so or --import MODULE. If it is new, use a later TensorFlow."


def find(scene: Scene) -> Iterator[Finding]:
    judge = _Judge(scene)
    compiled = {owner for (owner, _), modes in scene.reach.items() if True in modes and owner}
    # What depends on no argument is folded with the CPU's kernels before XLA sees it.
    constants = {(owner, name) for owner in compiled for name in _constants(scene.walker.bodies[owner])}
    for body, node in scene.nodes(bool):
        key, modes = (body.name, node.name), scene.modes(body, node)
        for fault in judge.faults(node, modes - {True} if key in constants else modes):
            is_idle = fault.kind == _PYTHON and key not in scene.served
            yield scene.at(fault._replace(stage=NEVER) if is_idle else fault, body, node)


def _constants(body: Body) -> set[str]:
    """The nodes of a function that depend on no argument and no state."""
    users = collections.defaultdict(list)
    for name, node in body.nodes.items():
        for tensor in node.input:
            users[graphs.source(tensor)].append(name)
    varying = {arg.name for arg in body.function.signature.input_arg}
    varying |= {name for name, node in body.nodes.items() if graphs.is_stateful(node)}
    return body.nodes.keys() - graphs.closure(varying, users)


class _Judge:
    """Finds the faults of the nodes of one graph, once for each op and combination of attrs."""

    def __init__(self, scene: Scene) -> None:
        self._producer, self._kernels = scene.meta_graph.graph_def.versions.producer, scene.kernels
        self._verdicts: dict[Any, list[Fault]] = {}

    def faults(self, node: Any, compiled: Collection[bool]) -> list[Fault]:
        """`compiled` says whether the node runs under XLA, outside it, or both."""
        # Of a tensor, which may be large, only the presence matters. Private attrs but the label do not.
        attrs = sorted(
            (name, b"" if value.HasField("tensor") else value.SerializeToString())
            for name, value in node.attr.items()
            if name[:1] != "_" or name == "_kernel"
        )
        key = (node.op, frozenset(compiled), *attrs)
        if key not in self._verdicts:
            self._verdicts[key] = [*self._of_op(node, compiled)]
        return self._verdicts[key]

    def _of_op(self, node: Any, compiled: Collection[bool]) -> Iterator[Fault]:
        op, record = node.op, records.of(node.op)
        spec = registry.known(op)
        if spec is None or spec.name != op:
            detail = f"It is not registered. {records.origin(op).advice or _ANY_OP}"
            yield Fault(op, "unknown op", detail, IMPORT, replacing(record.models.equivalent))
            return
        for name in node.attr:
            if name not in spec.attrs and not name.startswith("_"):
                detail = f"This TensorFlow ignores {_text.brief(name)}. If results depend on it, use a later one."
                yield Fault(op, "unknown attr", detail, NEVER)
        if any(value.placeholder for value in node.attr.values()):
            return  # its function's caller sets the attrs
        if invalid := [found for attr in spec.attrs.values() if (found := _invalid(spec, attr, node))]:
            yield from (Fault(op, "invalid attr", f"{found} {EXPORT}.", IMPORT) for found in invalid)
            return
        attrs = stored_attrs(spec, node.attr, [name for name, attr in spec.attrs.items() if attr.kind != "tensor"])
        yield from self._of_kernel(spec, node, layouts.as_repaired(op, attrs), compiled)
        if record.models.needs_python:
            detail = f"It calls Python code (py_function), which is not saved. {EXPORT}, with TensorFlow ops for it."
            yield Fault(op, _PYTHON, detail)

    def _of_kernel(self, spec: Spec, node: Any, attrs: dict[str, Any], compiled: Collection[bool]) -> Iterator[Fault]:
        op, record, registered = spec.name, records.of(spec.name), self._kernels[spec.name]
        label = node.attr["_kernel"].s.decode(errors="replace") if "_kernel" in node.attr else ""
        status = availability.status(spec, attrs, registered, label, self._producer)
        fallback = (
            record.running.fallback if record.running.fallback and not record.running.fallback.unstorable else None
        )
        runs_natively = status in (availability.NATIVE, availability.GRAPH_ONLY)
        if spec.removal is not None:
            stage = IMPORT if spec.op_def.deprecation.version <= self._producer else OUTDATED
            yield Fault(
                op, "removed", availability.removal_advice(spec), stage, replacing(record.models.equivalent or fallback)
            )
            if stage == IMPORT or runs_natively or record.models.equivalent or fallback:
                return
        compiles = kernels.accepts(kernels.on_xla(registered), attrs)
        if True in compiled and not compiles and (runs_natively or (fallback and not fallback.compiles)):
            twin = "".join(f"use {other.name}, or " for other in availability.compiled_twins(spec))
            detail = f"XLA cannot compile it. Before you export again, {twin}leave out jit_compile=True."
            yield Fault(op, "no XLA kernel", detail)
        elif not (runs_natively or record.models.is_rewritten or (compiles and False not in compiled)):
            detail = _missing(spec, attrs, registered, status, compiles)
            if refusal := fallback and _refusal(Node(spec, attrs), fallback):
                detail, fallback = f"{detail} Its fallback does not take it: {refusal}", None
            yield Fault(op, "no kernel", detail, PLACEMENT, replacing(fallback))
        elif runs_natively and False in compiled:
            on_cpu = [kernel for kernel in kernels.on(registered, ["CPU"], label) if kernels.accepts([kernel], attrs)]
            if not on_cpu:
                detail = "It runs here, but not on a machine that has only a CPU."
                is_usable = fallback and not _refusal(Node(spec, attrs), fallback)
                yield Fault(op, "no kernel", detail, NEVER, replacing(fallback) if is_usable else None)
            elif record.models.may_need_onednn and all(map(_tf.does_nothing, on_cpu)):
                yield Fault(op, "no kernel", "It runs here, but not on CPU builds without oneDNN.", NEVER)


def _refusal(node: Node, fallback: records.Substitute) -> str | None:
    """Of what it requires, that which the attrs alone break."""
    try:
        Guard(node, fallback.requires)
    except CheckError as error:
        return str(error).removeprefix(f"{node.spec.name}: ")
    return None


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
        return f"{detail} {fallback.unstorable} Export only what does not need it." if fallback.unstorable else detail
    if compiles:
        return f"{detail} It runs only under XLA: export it with jit_compile=True."
    if dtypes:
        return f"{detail} Before you export again, cast to a dtype that dynops.describe({spec.name!r}) lists."
    if others := sorted({k.device_type for k in registered if not k.device_type.startswith("XLA")}):
        return f"{detail} Run it on a {_text.listing(others)}, or export it again for the CPU."
    return f"{detail} Export it again without this op, or write a fallback for it and pass --import MODULE."
