"""One meta graph under examination: what each loader runs of it, and what is known of its tensors."""

import collections
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import tensorflow as tf

from dynops._models import building, forms, graphs
from dynops._models.faults import IMPORT, NEVER, OUTDATED, PLACEMENT, SESSION, V1, V2, Fault, Finding
from dynops._models.forms import GraphFile
from dynops._models.graphs import Body, Reach, Walker
from dynops._schema import kernels, records, registry
from dynops._schema.records import Models


def merged(reaches: Iterable[Reach]) -> Reach:
    found: Reach = {}
    for reach in reaches:
        found |= reach | {key: found[key] | reach[key] for key in found.keys() & reach.keys()}
    return found


@functools.lru_cache(maxsize=1)
def _kernels(registry_size: int) -> Mapping[str, Any]:
    return kernels.by_op()


class Scene:
    def __init__(self, file: GraphFile, meta_graph: Any) -> None:
        self.file, self.meta_graph = file, meta_graph
        self.walker = walker = Walker(meta_graph)
        self.top = walker.bodies[""]
        self.built = building.Built(meta_graph.graph_def)
        self.found: list[Finding] = []  # so far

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

    @property
    def kernels(self) -> Mapping[str, Any]:
        """By op."""
        return _kernels(registry.size())

    def nodes(self, wanted: Callable[[Models], Any]) -> Iterator[tuple[Body, Any]]:
        """Those of the ops whose records are wanted."""
        return (item for op, items in self.by_op.items() if wanted(records.of(op).models) for item in items)

    def modes(self, body: Body, node: Any) -> set[bool]:
        """Whether the node runs under XLA, outside it, or both."""
        return self.reach.get((body.name, node.name), {False})

    def at(self, fault: Fault, body: Body, node: Any) -> Finding:
        """A fault of a node, with the loaders that it stops."""
        key, stage, is_top = (body.name, node.name), fault.stage, body.function is None

        def stops(loader: str) -> bool:
            is_reached = key in self._reaches[loader]
            if loader != V2:
                stops_unreached = is_top and stage in (IMPORT, PLACEMENT, SESSION)
                return stage not in (NEVER, OUTDATED) and (is_reached or stops_unreached)
            if stage == IMPORT or (stage == OUTDATED and not is_top):
                return not is_top or V2 in self.importers
            return is_reached and stage not in (NEVER, SESSION)

        location = node.name if is_top else f"{body.name}: {node.name}"
        return Finding(fault, location, tuple(filter(stops, self.loaders)), key in self.reach, body, node)

    def shape(self, body: Body, tensor: str, axis: int) -> int | None:
        """One dim of a tensor: as the model records it, or else as TensorFlow infers it."""
        for find in (graphs.recorded_shape, self.built.shape):
            shape: tf.TensorShape | None = find(body, tensor)
            if shape and -len(shape) <= axis < len(shape) and shape.as_list()[axis] is not None:
                return int(shape.as_list()[axis])
        return None
