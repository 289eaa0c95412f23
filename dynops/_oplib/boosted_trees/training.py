"""The ops on an ensemble that only training and debugging use. Their work is done in Python."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import Message

from dynops._oplib.boosted_trees import ensemble as ensembles
from dynops._oplib.boosted_trees import handles, messages, predict, trees
from dynops._oplib.boosted_trees.checks import scalar, single, tree_fallback
from dynops._oplib.boosted_trees.handles import RefusalError, changing_fallback
from dynops._oplib.boosted_trees.scoring import Scorer
from dynops._oplib.boosted_trees.summaries import Array
from dynops._oplib.needs import Assertions, laid_out, needs
from dynops._repairs.terms.vocabulary import attr, length, size


def _change(
    op: str,
    handle: tf.Tensor,
    last: int | None,
    function: Any,
    inputs: list[Any],
    *outputs: tuple[tf.DType, int],
) -> Any:
    """Gives a function the ensemble of the `last` trees, or of all. It returns the new one, then its other outputs."""
    checks, old = Assertions(op), ensembles.read(handle)
    checks.require_none(old.fault)
    (count,) = checks.after(tf.size(old.trees))
    start = tf.zeros_like(count) if last is None else tf.maximum(count - last, 0)
    given = [ensembles.encoded(old, start), *inputs]
    serialized, *results = handles.in_python(checks.op, function, given, [(tf.string, 0), *outputs])
    handles.write(handle, ensembles.spliced(old, start, ensembles.parsed(old.stamp + 1, serialized)))
    return results


def _centred(serialized: Array, weights: Array) -> list[Any]:
    ensemble = trees.parse(serialized)
    goes_on = True
    if not ensemble.trees:
        trees.add_tree(ensemble, weights)
    else:
        root = ensemble.trees[0].nodes[0]
        if not root.HasField("leaf"):
            raise RefusalError("the first tree has grown, so its bias can no longer be centred")
        before = trees.value(root)[0]
        goes_on = abs(weights[0] / before) > 0.01
        root.leaf.scalar = before + weights[0]
    return [trees.serialized(ensemble), np.bool_(goes_on)]


@changing_fallback(
    "BoostedTreesCenterBias",
    unstorable=handles.IN_PYTHON,
    requires=(
        *laid_out("mean_gradients", "row, logit"),
        *laid_out("mean_hessians", "row, hessian"),
        *needs(size("mean_gradients") > 0, size("mean_hessians") > 0, why="The bias follows from its first value."),
        *single("l1", "l2"),
    ),
)
def center_bias(
    handle: tf.Tensor, gradients: tf.Tensor, hessians: tf.Tensor, l1: tf.Tensor, l2: tf.Tensor
) -> tf.Tensor:
    scorer = Scorer(1, scalar(l1), scalar(l2), None, None)
    weights, _ = scorer.leaf(tf.stack([scalar(gradients), scalar(hessians)]))
    return _change("BoostedTreesCenterBias", handle, None, _centred, [weights], (tf.bool, 0))[0]


_CANDIDATE_PARTS = ("node_ids", "gains", "feature_ids", "dimension_ids", "thresholds", "split_types")


def _updated(serialized: Array, max_depth: Array, rate: Array, pruning: Array, logits: Any, *groups: Any) -> list[Any]:
    """`groups` has, for each group of candidates in turn, the parts named above and the two sides' contribs."""
    candidates: list[trees.Candidate] = []
    for start in range(0, len(groups), 8):
        *parts, left, right = groups[start : start + 8]
        for name, part in zip(_CANDIDATE_PARTS, parts):
            if np.ndim(part) != 1 or len(part) < len(parts[0]):
                raise RefusalError(f"{name}[{start // 8}] must be a vector with an entry for each of node_ids")
        if any(np.ndim(side) != 2 or len(side) < len(parts[0]) or side.shape[1] < logits for side in (left, right)):
            raise RefusalError(f"the contribs[{start // 8}] must be matrices [len(node_ids), logits_dimension]")
        *numbers, split_types = (part.tolist() for part in parts)
        sides = (rate * side[:, :logits] for side in (left, right))
        candidates += map(trees.Candidate, *numbers, *sides, split_types)
    ensemble = trees.parse(serialized)
    trees.grow(ensemble, candidates, int(max_depth), int(pruning), int(logits))
    return [trees.serialized(ensemble)]


def _update(op: str, handle: tf.Tensor, groups: Any, logits: int, *settings: tf.Tensor) -> None:
    inputs = [*map(scalar, settings), tf.constant(logits, tf.int32), *(part for group in groups for part in group)]
    _change(op, handle, 2, _updated, inputs)  # the last tree grows, and of the one before it counts if it is final


_BY_FEATURE = "Each feature has its own candidates."
_HAS_LOGITS = needs(attr("logits_dimension") >= 1, why="A leaf has a value for each logit.")


@changing_fallback(
    "BoostedTreesUpdateEnsemble",
    unstorable=handles.IN_PYTHON,
    requires=(
        *needs(size("feature_ids") >= length("node_ids"), why=_BY_FEATURE),
        *single("max_depth", "learning_rate"),
    ),
)
def update(handle: tf.Tensor, feature_ids: tf.Tensor, *inputs: Any, pruning_mode: int) -> None:
    *lists, max_depth, learning_rate = inputs
    ids = tf.reshape(feature_ids, [-1])
    groups = []
    for position, (nodes, gains, thresholds, left, right) in enumerate(zip(*lists)):
        feature, kinds = (tf.fill(tf.shape(nodes), item) for item in (ids[position], "INEQUALITY_DEFAULT_LEFT"))
        groups.append((nodes, gains, feature, tf.zeros_like(nodes), thresholds, kinds, left, right))
    pruning = tf.constant(pruning_mode, tf.int32)
    _update("BoostedTreesUpdateEnsemble", handle, groups, 1, max_depth, learning_rate, pruning)


@changing_fallback(
    "BoostedTreesUpdateEnsembleV2",
    unstorable=handles.IN_PYTHON,
    requires=(
        *needs(length("node_ids") >= length("feature_ids"), why=_BY_FEATURE),
        *_HAS_LOGITS,
        *single("max_depth", "learning_rate", "pruning_mode"),
    ),
)
def update_v2(handle: tf.Tensor, *inputs: Any, logits_dimension: int) -> None:
    features, dims, nodes, gains, thresholds, left, right, kinds, *settings = inputs
    groups = zip(nodes, gains, features, dims, thresholds, kinds, left, right)
    _update("BoostedTreesUpdateEnsembleV2", handle, groups, logits_dimension, *settings)


def _walk(
    op: str, handle: tf.Tensor, first: Any, features: Any, function: Any, inputs: list[Any], *outputs: Any
) -> Any:
    """Gives a function the trees from `first` on and the features, once they are known to fit each other."""
    checks, ensemble = Assertions(op), ensembles.read(handle)
    buckets, counts = predict.side_by_side(features)
    start = tf.maximum(tf.minimum(first, tf.size(ensemble.trees) - 1), 0)
    with tf.control_dependencies([predict.used_columns(checks, ensemble, counts)]):
        given = [ensembles.encoded(ensemble, start), start, buckets, counts, *inputs]
        return handles.in_python(op, function, given, outputs)


def _column_reader(buckets: Array, counts: Array) -> Callable[[Any], Any]:
    starts = np.cumsum(counts) - counts
    return lambda split: buckets[starts[split.feature_id] + split.dimension_id]


def _resumed(ensemble: Message, first: int, tree: int, node: int, logits: int) -> tuple[int, Any]:
    """Where a cached row goes on, and what to add to that tree's leaf. Trees are counted from `first`."""
    if not 0 <= tree < len(ensemble.trees):
        raise RefusalError(f"cached_tree_ids has {first + tree}, but there are {first + len(ensemble.trees)} trees")
    if node < 0:
        return 0, np.zeros(logits, np.float32)
    about = ensemble.tree_metadata[tree] if tree < len(ensemble.tree_metadata) else None
    moves, change = about.post_pruned_nodes_meta if about and about.is_finalized else (), np.zeros(logits, np.float32)
    if node < len(moves):
        change[: len(moves[node].logit_change)] = moves[node].logit_change[:logits]
    found = moves[node].new_node_id if node < len(moves) else -1 if moves else node
    if not 0 <= found < len(ensemble.trees[tree].nodes) or not _is_reachable(ensemble.trees[tree], found):
        raise RefusalError(f"cached_node_ids has {node}, which is not in tree {first + tree}")
    return found, change - trees.value(ensemble.trees[tree].nodes[found], logits)


def _is_reachable(tree: Message, wanted: int) -> bool:
    """Only what the root leads to is known to be sound."""
    order, seen = [0], {0}
    for at in order:
        if (split := trees.split_of(tree.nodes[at])) and wanted not in seen:
            order += (fresh := {split.left_id, split.right_id} - seen)
            seen |= fresh
    return wanted in seen


def _predicted(
    serialized: Array, first: Any, buckets: Array, counts: Array, tree_ids: Any, node_ids: Any, logits: Any
) -> list[Any]:
    ensemble, count, logits = trees.parse(serialized), buckets.shape[1], int(logits)
    if np.shape(tree_ids) != (count,) or np.shape(node_ids) != (count,):
        raise RefusalError(
            f"cached_tree_ids and cached_node_ids must be vectors with an entry for each of {count} rows"
        )
    sums, leaves = np.zeros((count, logits), np.float32), np.zeros(count, np.int32)
    if not ensemble.trees:
        return [sums, tree_ids, leaves]
    column_of, first = _column_reader(buckets, counts), int(first)
    tree_ids = tree_ids - first

    def add(tree: int, start: int, rows: Array, correction: Array | int) -> None:
        nodes = ensemble.trees[tree].nodes
        for _, at, part in trees.descents(ensemble.trees[tree], start, rows, column_of):
            if nodes[at].HasField("leaf"):
                sums[part] += np.float32(ensemble.tree_weights[tree]) * (correction + trees.value(nodes[at], logits))
                leaves[part] = at

    order = np.lexsort((node_ids, tree_ids))
    is_new = (np.diff(tree_ids[order]) != 0) | (np.diff(node_ids[order]) != 0)
    for rows in np.split(order, np.flatnonzero(is_new) + 1) if count else ():
        start, correction = _resumed(ensemble, first, int(tree_ids[rows[0]]), int(node_ids[rows[0]]), logits)
        add(tree_ids[rows[0]], start, rows, correction)
    for tree in range(tree_ids.min(initial=len(ensemble.trees)) + 1, len(ensemble.trees)):
        add(tree, 0, np.flatnonzero(tree_ids < tree), 0)
    return [sums, np.full(count, first + len(ensemble.trees) - 1, np.int32), leaves]


@tree_fallback("BoostedTreesTrainingPredict", unstorable=handles.IN_PYTHON, requires=(*predict.FEATURES, *_HAS_LOGITS))
def training_predict(
    handle: tf.Tensor, tree_ids: tf.Tensor, node_ids: tf.Tensor, features: Any, logits_dimension: int
) -> Any:
    inputs = [tree_ids, node_ids, tf.constant(logits_dimension, tf.int32)]
    outputs = (tf.float32, 2), (tf.int32, 1), (tf.int32, 1)
    return _walk("BoostedTreesTrainingPredict", handle, tf.reduce_min(tree_ids), features, _predicted, inputs, *outputs)


def _explained(serialized: Array, first: Any, buckets: Array, counts: Array) -> list[Any]:
    ensemble, count = trees.parse(serialized), buckets.shape[1]
    if not ensemble.trees:
        raise RefusalError("the ensemble has no trees")
    root = ensemble.trees[0].nodes[0]
    if not (root.HasField("leaf") or root.metadata.HasField("original_leaf")):
        raise RefusalError("the root of the first tree has no value, since its bias was never centred")
    bias, column_of = np.float32(ensemble.tree_weights[0]) * trees.value(root, 1)[0], _column_reader(buckets, counts)
    outputs = [messages.class_of("DebugOutput")(logits_path=[bias]) for _ in range(count)]
    past = np.full(count, bias if root.HasField("leaf") else 0, np.float32)
    for tree, weight in zip(ensemble.trees, ensemble.tree_weights):
        for parent, at, rows in trees.descents(tree, 0, np.arange(count), column_of):
            for row in rows if tree.nodes[at].HasField("leaf") else ():
                outputs[row].leaf_node_ids.append(at)
            if parent is not None:
                logits = past[rows] + np.float32(weight) * trees.value(tree.nodes[at], 1)[0]
                for row, logit in zip(rows, logits):
                    outputs[row].feature_ids.append(trees.split_of(parent).feature_id)
                    outputs[row].logits_path.append(logit)
                if tree.nodes[at].HasField("leaf"):
                    past[rows] = logits
    return [np.array([output.SerializeToString() for output in outputs], object)]


@tree_fallback(
    "BoostedTreesExampleDebugOutputs",
    unstorable=handles.IN_PYTHON,
    requires=(*predict.FEATURES, *needs(attr("logits_dimension") == 1, why="A path has one logit at each node.")),
)
def debug_outputs(handle: tf.Tensor, features: Any, logits_dimension: int) -> tf.Tensor:
    return _walk("BoostedTreesExampleDebugOutputs", handle, 0, features, _explained, [], (tf.string, 1))[0]
