"""The ensemble resource. Native ops parse it into flat tables when it is set, so that no request has to."""

from typing import Any, NamedTuple

import tensorflow as tf

from dynops._core._tf import no_autograph
from dynops._oplib.boosted_trees import handles, messages
from dynops._oplib.boosted_trees.checks import scalar, single, tree_fallback
from dynops._oplib.boosted_trees.handles import changing_fallback
from dynops._oplib.needs import Assertions

MAX_DEPTH = 4096
_FIELDS = {"trees": tf.string, "tree_weights": tf.float32, "tree_metadata": tf.string, "growing_metadata": tf.string}


class Ensemble(NamedTuple):
    """The nodes of all trees are numbered in one row, in steps of two: a node's number plus one leads right."""

    stamp: Any = (tf.int64, 0)
    # The fields of the message, so that the last trees can be read and replaced without the others.
    trees: Any = (tf.string, 1)
    tree_weights: Any = (tf.float32, 1)
    tree_metadata: Any = (tf.string, 1)
    growing_metadata: Any = (tf.string, 1)  # one, or none
    growth: Any = (tf.int32, 1)  # the layers attempted, the range of the last, and the number of finalized trees
    fault: Any = (tf.string, 0)  # why it cannot predict; empty if it can
    depth: Any = (tf.int32, 0)
    roots: Any = (tf.int32, 1)
    features: Any = (tf.int32, 1)  # with `dims`, the distinct columns that splits read
    dims: Any = (tf.int32, 1)
    has_equalities: Any = (tf.bool, 0)
    width: Any = (tf.int32, 0)  # the number of values that every leaf has; -1 if they differ
    # By a node's number. A leaf is both of its own children.
    children: Any = (tf.int32, 1)
    columns: Any = (tf.int32, 1)
    thresholds: Any = (tf.int32, 1)
    is_equality: Any = (tf.bool, 1)
    widths: Any = (tf.int32, 1)
    values: Any = (tf.float32, 2)  # times the tree's weight


def read(handle: tf.Tensor) -> Ensemble:
    return handles.read(handle, Ensemble())


def _decoded(serialized: tf.Tensor, message: str, sanitize: bool = False, **fields: tf.DType) -> tuple[Any, Any]:
    """For a vector of messages: how many values each field has, and a padded matrix of those, field by field."""
    sizes, values = tf.raw_ops.DecodeProtoV2(
        bytes=tf.concat([serialized, [""]], 0),  # it refuses to decode none
        message_type=f"{messages.PACKAGE}.{message}",
        field_names=list(fields),
        output_types=list(fields.values()),
        descriptor_source=b"bytes://" + messages.descriptors(),
        sanitize=sanitize,
    )
    return tf.unstack(sizes[:-1], len(fields), axis=1), [matrix[:-1] for matrix in values]


def _firsts(serialized: tf.Tensor, message: str, **fields: tf.DType) -> list[tf.Tensor]:
    return [tf.gather(values, 0, axis=1) for values in _decoded(serialized, message, **fields)[1]]


def _is_well_formed(serialized: tf.Tensor) -> tf.Tensor:
    """Only a dataset can catch an op's error, and the decoder's would be of the wrong class."""

    @no_autograph
    def attempt(text: tf.Tensor) -> tf.Tensor:
        return _decoded(tf.reshape(text, [1]), "TreeEnsemble", True, tree_weights=tf.float32)[0][0]

    @no_autograph
    def found(state: tf.Tensor, item: tf.Tensor) -> tf.Tensor:
        return tf.constant(True)

    return tf.data.Dataset.from_tensors(serialized).map(attempt).ignore_errors().reduce(tf.constant(False), found)


def _leaves(leaves: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """How many values each leaf has, and those values."""
    (vectors, _), (vector, scalar) = _decoded(leaves, "Leaf", vector=tf.string, scalar=tf.float32)
    (lengths,), (values,) = _decoded(tf.gather(vector, 0, axis=1), "Vector", value=tf.float32)
    is_scalar = tf.equal(vectors, 0)
    scalars = tf.pad(scalar[:, :1], [[0, 0], [0, tf.shape(values)[1] - 1]])
    return tf.where(is_scalar, 1, lengths), tf.where(tf.expand_dims(is_scalar, 1), scalars, values)


def _explore(roots: tf.Tensor, children: tf.Tensor, is_leaf: tf.Tensor, is_bad: tf.Tensor, most: tf.Tensor) -> Any:
    """The depth of the trees, up to `most` + 1, and whether a bad node can be reached."""

    def deeper(depth: tf.Tensor, level: tf.Tensor, found: tf.Tensor) -> Any:
        found |= tf.reduce_any(tf.gather(is_bad, level))
        splits = tf.boolean_mask(level, ~tf.gather(is_leaf | is_bad, level))
        return depth + 1, tf.unique(tf.reshape(tf.gather(children, splits), [-1])).y, found

    start = tf.constant(-1, tf.int32), roots, tf.constant(False)
    shapes = tf.TensorShape([]), tf.TensorShape([None]), tf.TensorShape([])
    depth, _, found = tf.while_loop(lambda d, level, _: (tf.size(level) > 0) & (d <= most), deeper, start, shapes)
    return depth, found


def parsed(stamp: tf.Tensor, serialized: tf.Tensor) -> Ensemble:
    """The tables of a well-formed message. Like the old kernel, this takes trees that make no sense."""
    counts, padded = _decoded(tf.reshape(serialized, [1]), "TreeEnsemble", True, **_FIELDS)
    parts = [matrix[0, : number[0]] for number, matrix in zip(counts, padded)]
    (count, weight_count, *_), (trees, weights, about, growing) = counts, padded
    count = count[0]
    fields = {"num_layers_attempted": tf.int64, "last_layer_node_start": tf.int32, "last_layer_node_end": tf.int32}
    last = tf.pad(about[0], [[1, count]], constant_values="")[count : count + 1]
    (is_final,) = _firsts(last, "TreeMetadata", is_finalized=tf.bool)
    finalized = tf.where(is_final, count, tf.maximum(count - 1, 0))
    growth = tf.concat(
        [tf.cast(p, tf.int32) for p in (*_firsts(growing[0], "GrowingMetadata", **fields), finalized)], 0
    )
    (sizes,), (nodes,) = _decoded(trees[0, :count], "Tree", nodes=tf.string)
    is_node = tf.expand_dims(tf.range(tf.shape(nodes)[1]), 0) < tf.expand_dims(sizes, 1)
    tree, nodes = tf.cast(tf.where(is_node)[:, 0], tf.int32), tf.boolean_mask(nodes, is_node)

    kinds = dict.fromkeys(("leaf", "bucketized_split", "categorical_split"), tf.string)
    present, contents = _decoded(nodes, "Node", **kinds)
    is_leaf, is_threshold, is_equality = (size > 0 for size in present)
    leaves, thresholds, equalities = (tf.gather(content, 0, axis=1) for content in contents)
    # The two kinds of split number their fields alike.
    fields = dict.fromkeys(("feature_id", "dimension_id", "threshold", "left_id", "right_id"), tf.int32)
    feature, dim, threshold, *sides = _firsts(
        tf.where(is_equality, equalities, thresholds), "BucketizedSplit", **fields
    )
    widths, values = _leaves(leaves)

    roots, sides = tf.cumsum(sizes, exclusive=True), tf.stack(sides, 1)
    is_inside = tf.reduce_all((sides >= 0) & (sides < tf.expand_dims(tf.gather(sizes, tree), 1)), 1)
    is_split = (is_threshold | is_equality) & is_inside
    own = tf.expand_dims(tf.range(tf.size(tree)), 1)
    children = tf.where(tf.expand_dims(is_split, 1), sides + tf.expand_dims(tf.gather(roots, tree), 1), own)
    most = tf.minimum(tf.reduce_max(tf.pad(sizes, [[0, 1]])), MAX_DEPTH)
    depth, is_broken = _explore(tf.boolean_mask(roots, sizes > 0), children, is_leaf, ~(is_leaf | is_split), most)
    fault = tf.constant("")
    for is_so, words in (
        (depth > most, f"has a tree with a cycle, or one deeper than {MAX_DEPTH}"),
        (is_broken, "has a node that is no leaf, nor a split on buckets with both children in its tree"),
        (tf.reduce_any(tf.equal(sizes, 0)), "has a tree without nodes"),
        (weight_count[0] < count, "has fewer tree_weights than trees"),
    ):
        fault = tf.where(is_so, f"the ensemble {words}", fault)

    # A leaf reads feature 0 and dim 0, to no effect.
    used, columns = tf.raw_ops.UniqueV2(x=tf.stack([feature, dim], 1), axis=[0])
    leaf_widths = tf.boolean_mask(widths, is_leaf)
    width = tf.where(tf.equal(tf.reduce_min(leaf_widths), tf.reduce_max(leaf_widths)), tf.reduce_max(leaf_widths), -1)
    values *= tf.expand_dims(tf.gather(tf.pad(weights[0], [[0, count]]), tree), 1)
    twice = tf.range(2 * tf.size(tree)) // 2
    by_node = (tf.gather(table, twice) for table in (columns, threshold, is_equality, widths, values))
    whole = growth, fault, depth, 2 * roots, used[:, 0], used[:, 1], tf.reduce_any(is_equality), width
    return Ensemble._make([stamp, *parts, *whole, 2 * tf.reshape(children, [-1]), *by_node])


def encoded(ensemble: Ensemble, start: Any = 0) -> tf.Tensor:
    """The message of the trees from `start` on."""
    parts = [ensemble.trees[start:], ensemble.tree_weights[start:], ensemble.tree_metadata[start:]]
    parts.append(ensemble.growing_metadata)
    return tf.raw_ops.EncodeProto(
        sizes=[[tf.size(part) for part in parts]],
        values=[tf.expand_dims(part, 0) for part in parts],
        field_names=list(_FIELDS),
        message_type=f"{messages.PACKAGE}.TreeEnsemble",
        descriptor_source=b"bytes://" + messages.descriptors(),
    )[0]


def spliced(old: Ensemble, start: tf.Tensor, new: Ensemble) -> Ensemble:
    """The trees of `old` before `start`, then those of `new`. The earlier ones are copied, but not parsed again.

    `depth`, `has_equalities` and `width` may stay as they were for a tree that is gone, which costs Predict only time.
    """
    kept = tf.pad(old.roots, [[0, 1]])[start]  # the number of the first node that is replaced

    def joined(name: str, count: tf.Tensor, more: Any = None) -> dict[str, tf.Tensor]:
        return {name: tf.concat([getattr(old, name)[:count], getattr(new, name) if more is None else more], 0)}

    # Columns are numbered in the order of their first use, so the earlier trees have the first ones.
    known = tf.maximum(tf.reduce_max(old.columns[:kept]), -1) + 1
    pairs = tf.stack([*(joined("features", known) | joined("dims", known)).values()], 1)
    used, columns = tf.raw_ops.UniqueV2(x=pairs, axis=[0])
    width = tf.maximum(tf.shape(old.values)[1], tf.shape(new.values)[1])
    values = [tf.pad(part, [[0, 0], [0, width - tf.shape(part)[1]]]) for part in (old.values[:kept], new.values)]

    changes = joined("roots", start, new.roots + kept) | joined("children", kept, new.children + kept)
    changes |= joined("columns", kept, tf.gather(columns, new.columns + known))
    for count, names in ((start, "trees tree_weights tree_metadata"), (kept, "thresholds is_equality widths")):
        for name in names.split():
            changes |= joined(name, count)
    return new._replace(
        growth=new.growth + tf.pad([start], [[3, 0]]),
        depth=tf.where(start > 0, tf.maximum(old.depth, new.depth), new.depth),
        features=used[:, 0],
        dims=used[:, 1],
        has_equalities=new.has_equalities | (old.has_equalities & (start > 0)),
        width=tf.where((start > 0) & tf.not_equal(old.width, new.width), -1, new.width),
        values=tf.concat(values, 0),
        **changes,
    )


def _given(op: str, stamp: tf.Tensor, serialized: tf.Tensor) -> Ensemble:
    checks = Assertions(op)
    stamp, serialized = scalar(stamp), scalar(serialized)
    checks.require(_is_well_formed(serialized), "Unable to parse tree ensemble proto in 'tree_ensemble_serialized'")
    return parsed(*checks.after(stamp, serialized))


@changing_fallback("BoostedTreesCreateEnsemble", requires=single("stamp_token", "tree_ensemble_serialized"))
def create(handle: tf.Tensor, stamp: tf.Tensor, serialized: tf.Tensor) -> None:
    handles.create(handle, _given("BoostedTreesCreateEnsemble", stamp, serialized))


@changing_fallback("BoostedTreesDeserializeEnsemble", requires=single("stamp_token", "tree_ensemble_serialized"))
def deserialize(handle: tf.Tensor, stamp: tf.Tensor, serialized: tf.Tensor) -> None:
    with tf.control_dependencies([read(handle).stamp]):  # a missing resource is the first complaint
        handles.write(handle, _given("BoostedTreesDeserializeEnsemble", stamp, tf.identity(serialized)))


@tree_fallback("BoostedTreesSerializeEnsemble")
def serialize(handle: tf.Tensor) -> Any:
    ensemble = read(handle)
    return ensemble.stamp, encoded(ensemble)


@tree_fallback("BoostedTreesGetEnsembleStates")
def states(handle: tf.Tensor) -> Any:
    ensemble = read(handle)
    layers, start, end, finalized = tf.unstack(ensemble.growth, 4)
    return ensemble.stamp, tf.size(ensemble.roots), finalized, layers, tf.stack([start, tf.maximum(end, 1)])


handles.define(
    "ensemble",
    "BoostedTreesEnsembleResourceHandleOp",
    "IsBoostedTreesEnsembleInitialized",
    *(f"BoostedTrees{name}Ensemble" for name in ("Create", "Deserialize", "Serialize", "Update")),
    *(f"BoostedTrees{name}" for name in ("GetEnsembleStates", "UpdateEnsembleV2", "CenterBias", "Predict")),
    *(f"BoostedTrees{name}" for name in ("TrainingPredict", "ExampleDebugOutputs")),
)
