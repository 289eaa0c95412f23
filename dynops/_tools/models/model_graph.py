"""One meta graph of a model: what each loader runs of it, and what is known of its tensors."""

import collections
import functools
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import tensorflow as tf

from dynops._core._tf import MetaGraphDef, NodeDef
from dynops._core.check.node import Node
from dynops._core.schema import kernels, registry
from dynops._oplib import packages
from dynops._repairs import rules
from dynops._repairs.chains import MENDED
from dynops._repairs.terms.bound import Facts
from dynops._tools.models import forms, graphs, imported
from dynops._tools.models.faults import IMPORT, NEVER, OUTDATED, PLACEMENT, SESSION, V1, V2, Fault
from dynops._tools.models.forms import GraphFile
from dynops._tools.models.graphs import Body, Reach, Walker

_TRAINING_COLLECTIONS = ("train_op", "update_ops", "summaries", "summary_op")
_TRAINING_OPS = {
    *("CrossReplicaSum", "AllToAll", "CollectivePermute", "NcclAllReduce", "NcclBroadcast", "NcclReduce"),
    *("ConfigureDistributedTPU", "ShutdownDistributedTPU", "TPUReplicateMetadata", "TPUCompilationResult"),
    *("TPUReplicatedInput", "TPUReplicatedOutput"),
    *("InfeedEnqueue", "InfeedEnqueueTuple", "InfeedDequeue", "InfeedDequeueTuple"),
    *("OutfeedEnqueue", "OutfeedEnqueueTuple", "OutfeedDequeue", "OutfeedDequeueTuple"),
    *("MergeSummary", "ScalarSummary", "HistogramSummary"),
}


def only_trains(op: str) -> bool:
    return op in _TRAINING_OPS or packages.origin(op).only_trains


def merged(reaches: Iterable[Reach]) -> Reach:
    found: Reach = {}
    for reach in reaches:
        found |= reach | {key: found[key] | reach[key] for key in found.keys() & reach.keys()}
    return found


@functools.lru_cache(maxsize=1)
def _kernels(registry_size: int) -> Mapping[str, Any]:
    return kernels.by_op()


class ModelGraph:
    def __init__(self, file: GraphFile, meta_graph: MetaGraphDef) -> None:
        self.file, self.meta_graph = file, meta_graph
        self.walker = walker = Walker(meta_graph)
        self.top = walker.bodies[""]
        self.built = imported.Built(meta_graph.graph_def)
        self._shapes: dict[tuple[str, str], graphs.Dims] = {}

        self.is_saved_model = file.form == forms.SAVED_MODEL
        has_objects = self.is_saved_model and meta_graph.HasField("object_graph_def")
        # Those that import the top-level graph. With an object graph, tf.saved_model.load needs only functions.
        self.importers: tuple[str, ...] = (V1,) if has_objects else (V2, V1)
        if not self.is_saved_model:
            self.importers = ("tf.import_graph_def" if file.form == forms.FROZEN else forms.META_LOADER,)
        self.loaders = (V2, V1) if self.is_saved_model else self.importers

        signatures = walker.signatures() if self.is_saved_model else {}
        self.by_signature = {key: walker.reach(fetched, fed=fed) for key, (fetched, fed) in signatures.items()}
        self.has_signatures = any(not key.startswith("__") for key in signatures)
        self.names_outputs = self.has_signatures or has_objects or bool(file.outputs)
        self.named_outputs = set(file.outputs).union(*(fetched for fetched, _ in signatures.values()))
        roots = walker.set_up() if has_objects or self.has_signatures else self.top.nodes
        in_session = merged([walker.reach(roots), *self.by_signature.values()])
        self._reaches = dict.fromkeys(self.importers, in_session)
        if has_objects:
            self._reaches[V2] = walker.reach(functions=walker.saved_functions())
        self.reach = merged(self._reaches.values())
        # Without the saved functions that no signature calls, if there are signatures.
        self.served = in_session if self.has_signatures else self.reach

    @functools.cached_property
    def by_op(self) -> dict[str, list[tuple[Body, Any]]]:
        found = collections.defaultdict(list)
        for body in self.walker.bodies.values():
            for node in body.nodes.values():
                found[node.op].append((body, node))
        # Old graphs call a function by using its name as an op.
        return {op: nodes for op, nodes in found.items() if not (op and op in self.walker.bodies)}

    @functools.cached_property
    def alike(self) -> list[list[tuple[Body, Any]]]:
        """All nodes, in groups that have the same op and attrs, and as many inputs."""
        found = collections.defaultdict(list)
        for body, node in self.nodes():
            # Of a tensor, which may be large, only the presence matters. Few private attrs do.
            protos = node.attr
            names = sorted([name for name in protos if name[:1] != "_" or name in ("_kernel", MENDED)])
            values = [b"" if protos[name].HasField("tensor") else protos[name].SerializeToString() for name in names]
            found[(node.op, len(graphs.data_inputs(node)), *names, *values)].append((body, node))
        return list(found.values())

    @functools.cached_property
    def likely_outputs(self) -> set[str]:
        """For a graph that names none: each value that nothing reads, but for those of updates and of training."""
        skipped = set().union(*map(self.walker.collected, _TRAINING_COLLECTIONS))
        skipped |= {graphs.source(name) for node in self.top.nodes.values() for name in graphs.data_inputs(node)}
        return {name for name, node in self.top.nodes.items() if name not in skipped and _is_result(node.op)}

    @functools.cached_property
    def loading(self) -> dict[str, Reach]:
        """What each loader runs before it returns. Loading a checkpoint includes its restore."""
        walker = self.walker
        if not self.is_saved_model:
            return dict.fromkeys(self.loaders, walker.reach(walker.restore_op()))
        return {V2: walker.reach(walker.set_up()), V1: walker.reach(walker.restore_op() | walker.init_op())}

    @functools.cached_property
    def needed(self) -> set[tuple[str, str]]:
        """What the outputs and the set-up need: top-level nodes as ("", name), and functions as (name, "")."""
        reach = self.served if self.names_outputs else self.walker.reach(self.walker.set_up() | self.likely_outputs)
        return {(owner, "" if owner else name) for owner, name in reach}

    @property
    def has_variables(self) -> bool:
        """Whether a loader reads a checkpoint."""
        return bool(self.meta_graph.saver_def.restore_op_name) or self.meta_graph.HasField("object_graph_def")

    @property
    def kernels(self) -> Mapping[str, Any]:
        """By op."""
        return _kernels(registry.size())

    def nodes(self, ops: Collection[str] | None = None) -> Iterator[tuple[Body, Any]]:
        """Those of some ops, or all."""
        return (item for op, items in self.by_op.items() if ops is None or op in ops for item in items)

    def modes(self, body: Body, node: NodeDef) -> frozenset[bool]:
        """Whether the node runs under XLA, outside it, or both."""
        return self.reach.get((body.name, node.name), frozenset({False}))

    def at(self, fault: Fault, body: Body, node: NodeDef) -> Fault:
        """The fault of one node, with the loaders that it stops."""
        key, stage, is_top = (body.name, node.name), fault.stage, body.function is None

        def stops(loader: str) -> bool:
            is_reached = key in self._reaches[loader]
            if loader != V2:
                stops_unreached = is_top and stage in (IMPORT, PLACEMENT, SESSION)
                return stage not in (NEVER, OUTDATED) and (is_reached or stops_unreached)
            if stage == IMPORT or (stage == OUTDATED and not is_top):
                return not is_top or V2 in self.importers
            return is_reached and stage not in (NEVER, SESSION)

        def stops_loading(loader: str) -> bool:
            if stage in (IMPORT, OUTDATED):
                return True
            is_placed_at_once = loader != V2 and is_top and stage in (PLACEMENT, SESSION)
            return bool(self.loading[loader]) if is_placed_at_once else key in self.loading[loader]

        loaders = tuple(filter(stops, self.loaders))
        return fault._replace(
            location=node.name if is_top else f"{body.name}: {node.name}",
            loaders=loaders,
            at_load=tuple(filter(stops_loading, loaders)),
            is_reached=key in self.reach,
            body=body,
            node=node,
        )

    def shape(self, body: Body, tensor: str) -> graphs.Dims:
        """That of a tensor as the model records it, and as TensorFlow infers what it does not."""
        key = body.name, tensor
        if key not in self._shapes:
            found = graphs.recorded_shape(body, tensor)
            inferred = self.built.shape(body, tensor) if found is None or None in found else None
            if found is None:
                found = inferred
            elif inferred is not None and len(inferred) == len(found):
                found = tuple(other if size is None else size for size, other in zip(found, inferred))
            self._shapes[key] = found
        return self._shapes[key]

    def constant(self, body: Body, tensor: str) -> Any:
        """The array of a tensor that is a small constant, or None."""
        node = body.nodes.get(graphs.source(self.walker.unchanged(body, tensor)))
        return None if node is None else graphs.small_constant(node)

    def facts(self, body: Body, stored: NodeDef, node: Node) -> Facts:
        """What the graph tells of a node's inputs, and of what reads it. It tells nothing of variables."""
        inputs = graphs.data_inputs(stored)

        def shape(index: int) -> graphs.Dims:
            return None if node.dtypes[index] == tf.resource else self.shape(body, inputs[index])

        def sizes(index: int) -> Any:
            """An op that is given sizes has a result of that shape."""
            output = f"{stored.name}:{node.spec.outputs[0].name}:0" if body.function else stored.name
            return self.shape(body, output)

        def is_read(name: str) -> bool:
            read = {graphs.position(body, tensor) for tensor in self.walker.read_outputs(body, stored.name)}
            is_fetched = not body.function and stored.name in (self.named_outputs or self.likely_outputs)
            return is_fetched or any(own == name and at in read for at, own in enumerate(node.output_names))

        return Facts(
            shape=shape,
            values=lambda index: self.constant(body, inputs[index]),
            sizes=sizes,
            is_ordered=lambda index: self._is_ordered(body, inputs[index]),
            is_read=is_read,
            readers=lambda past: list(self._readers(body, stored.name, past)),
            device=lambda: "GPU" if "GPU" in stored.device.upper() else "",
        )

    def _is_ordered(self, body: Body, tensor: str) -> bool:
        tensor = self.walker.unchanged(body, tensor)
        maker = body.nodes.get(graphs.source(tensor))
        names = () if maker is None else rules.of(maker.op).ordered_outputs
        outputs = graphs.flat_args(maker, "outputs")[graphs.position(body, tensor) :] if names else []
        return bool(outputs) and outputs[0][0].name in names

    def _readers(self, body: Body, name: str, past: Collection[str]) -> Iterator[str | None]:
        """What a function does with an argument is not followed."""
        pending, seen = [(body, name)], set()
        while pending:
            for where, user, is_return in self.walker.users(*pending.pop()):
                if user.op not in past and not is_return:
                    yield None if any(graphs.called(user)) else user.op
                elif (where.name, user.name) not in seen:
                    seen.add((where.name, user.name))
                    pending.append((where, user.name))


def _is_result(op: str) -> bool:
    if only_trains(op) or op == "ReadVariableOp":
        return False
    spec = registry.known(op)
    if spec is None:
        return True
    gives_values = any(arg.dtype != tf.variant for arg in spec.outputs)  # and not only datasets
    return gives_values and not any(arg.is_ref for arg in spec.inputs)
