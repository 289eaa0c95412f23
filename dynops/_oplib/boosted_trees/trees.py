"""Reading and growing the trees of a parsed TreeEnsemble message, in Python."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import Message

from dynops._oplib.boosted_trees import messages
from dynops._oplib.boosted_trees.handles import RefusalError
from dynops._oplib.boosted_trees.summaries import Array

PRE_PRUNING, POST_PRUNING = 1, 2
_SPLIT_TYPES = (b"INEQUALITY_DEFAULT_LEFT", b"INEQUALITY_DEFAULT_RIGHT", b"EQUALITY_DEFAULT_RIGHT")
_TIE = 1e-15


def parse(serialized: Array) -> Message:
    return messages.class_of("TreeEnsemble").FromString(np.asarray(serialized, object).item())


def serialized(message: Message) -> Array:
    return np.array(message.SerializeToString(), object)


def split_of(node: Message) -> Message:
    """None for a leaf."""
    return None if node.HasField("leaf") else getattr(node, node.WhichOneof("kind") or "dense_split")


def value(node: Message, logits: int | None = None) -> Array:
    """A leaf's values, or those that a split had as a leaf. With `logits`, there must be that many."""
    leaf = node.leaf if node.HasField("leaf") else node.metadata.original_leaf
    found = np.array(leaf.vector.value if leaf.HasField("vector") else [leaf.scalar], np.float32)
    if logits is not None and len(found) != logits:
        raise RefusalError(f"a node has {len(found)} values, but logits_dimension is {logits}")
    return found


def _set_value(leaf: Message, values: Any) -> None:
    if len(values) == 1:
        leaf.scalar = values[0]
    else:
        leaf.vector.value.extend(values)


def add_tree(ensemble: Message, values: Sequence[float] | Array) -> None:
    _set_value(ensemble.trees.add().nodes.add().leaf, values)
    ensemble.tree_weights.append(1.0)
    ensemble.tree_metadata.add()


def descents(tree: Message, start: int, rows: Array, column_of: Any) -> Iterator[tuple[Any, int, Any]]:
    """Each step of some rows down from a node, parents first: the node left or None, the one entered, the rows."""
    pending = [(None, start, rows)]
    while pending:
        step = _, at, rows = pending.pop()
        yield step
        node = tree.nodes[at]
        if (split := split_of(node)) is not None:
            found = column_of(split)[rows]
            goes_left = found == split.value if node.HasField("categorical_split") else found <= split.threshold
            sides = (split.left_id, rows[goes_left]), (split.right_id, rows[~goes_left])
            pending += [(node, child, part) for child, part in sides if len(part)]


class Candidate(NamedTuple):
    node: int
    gain: float
    feature: int
    dim: int
    threshold: int
    left: Any  # contribs, times the learning rate
    right: Any
    split_type: bytes


def _best(candidates: Sequence[Candidate]) -> list[Candidate]:
    best: dict[int, Candidate] = {}
    for new in candidates:
        old = best.setdefault(new.node, new)
        if new.feature < old.feature if abs(new.gain - old.gain) < _TIE else new.gain - old.gain >= _TIE:
            best[new.node] = new
    return [best[node] for node in sorted(best)]


def grow(ensemble: Message, candidates: Sequence[Candidate], max_depth: int, pruning: int, logits: int) -> None:
    """Adds a layer to the last tree."""
    growth, trees, about = ensemble.growing_metadata, ensemble.trees, ensemble.tree_metadata
    if len(about) < len(trees):
        raise RefusalError("the ensemble has fewer tree_metadata than trees")
    growth.num_layers_attempted += 1
    if not trees or (len(trees[-1].nodes) == 1 and (len(trees) == 1 or about[len(trees) - 2].is_finalized)):
        growth.num_trees_attempted += 1
    if not trees:
        add_tree(ensemble, [0.0] * logits)
    tree, metadata = trees[-1], about[len(trees) - 1]
    start = len(tree.nodes)
    for candidate in _best(candidates):
        if not (pruning == PRE_PRUNING and candidate.gain < 0):
            _split(tree, candidate, start)
    if len(tree.nodes) == start:
        return
    metadata.num_layers_grown += 1
    growth.last_layer_node_start, growth.last_layer_node_end = start, len(tree.nodes)
    if metadata.num_layers_grown >= max_depth:
        growth.last_layer_node_start, growth.last_layer_node_end = 0, 1
        metadata.is_finalized = True
        if pruning == POST_PRUNING:
            _prune(tree, metadata, logits)
        add_tree(ensemble, [0.0] * logits)


def _split(tree: Message, candidate: Candidate, count: int) -> None:
    if not (0 <= candidate.node < count and tree.nodes[candidate.node].HasField("leaf")):
        raise RefusalError(f"node_ids has {candidate.node}, which is no leaf of the last tree")
    if candidate.split_type not in _SPLIT_TYPES:
        raise RefusalError(
            f"split_types has {candidate.split_type[:40]!r}; it takes {b', '.join(_SPLIT_TYPES).decode()}"
        )
    node = tree.nodes[candidate.node]
    before = value(node, len(candidate.left)) if len(candidate.left) > 1 else np.array([node.leaf.scalar], np.float32)
    if candidate.node or node.leaf.scalar or len(node.leaf.vector.value):
        node.metadata.original_leaf.CopyFrom(node.leaf)
    node.metadata.gain = candidate.gain
    if candidate.split_type == _SPLIT_TYPES[2]:
        split = node.categorical_split
        split.value = candidate.threshold
    else:
        split = node.bucketized_split
        split.threshold, split.default_direction = candidate.threshold, _SPLIT_TYPES.index(candidate.split_type)
    split.feature_id, split.dimension_id = candidate.feature, candidate.dim
    split.left_id, split.right_id = len(tree.nodes), len(tree.nodes) + 1
    for contribs in (candidate.left, candidate.right):
        _set_value(tree.nodes.add().leaf, before + contribs)


def _prune(tree: Message, metadata: Message, logits: int) -> None:
    """Turns each split of negative gain over two leaves back into a leaf, from the bottom up."""
    nodes = tree.nodes
    order, seen = [0], {0}
    for at in order:
        for child in (split.left_id, split.right_id) if (split := split_of(nodes[at])) else ():
            if child in seen:
                raise RefusalError("two splits of the last tree share a child, so it cannot be pruned")
            order.append(child)
            seen.add(child)
    parents: dict[int, int] = {}
    for at in reversed(order):
        node, split = nodes[at], split_of(nodes[at])
        children = (split.left_id, split.right_id) if split else ()
        if children and node.metadata.gain < 0 and all(nodes[child].HasField("leaf") for child in children):
            parents |= dict.fromkeys(children, at)
            before = value(node)
            node.Clear()
            _set_value(node.leaf, np.broadcast_to(before, logits) if len(before) == 1 else before)
    if not parents:
        return
    new_ids = {old: new for new, old in enumerate(at for at in range(len(nodes)) if at not in parents)}
    for at, node in enumerate(nodes):
        kept = at
        while kept in parents:
            kept = parents[kept]
        change = np.zeros(logits) if kept == at else value(nodes[kept], logits) - value(node, logits)
        metadata.post_pruned_nodes_meta.add(new_node_id=new_ids[kept], logit_change=change)
        if at in seen and (split := split_of(node)):
            split.left_id, split.right_id = new_ids[split.left_id], new_ids[split.right_id]
    for at in sorted(parents, reverse=True):
        del nodes[at]
