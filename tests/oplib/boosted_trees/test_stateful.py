"""The ensemble and quantile ops, against direct loops and values worked out on paper."""

import concurrent.futures

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_same
from oplib.boosted_trees.scenario import assert_all_ops_work, ensemble, leaves, new_handle, split

import dynops
from dynops import raw_ops as r
from dynops._oplib.boosted_trees import messages, trees

STUMP = f"trees {{ {split(0, 0, 1, 2)} {leaves(1, 2)} }} tree_weights: 1 tree_metadata {{}}"
ROWS = [[0, 1]]


def created(text):
    handle = new_handle()
    r.BoostedTreesCreateEnsemble(handle, 1, ensemble(text))
    return handle


def stored(handle):
    return messages.class_of("TreeEnsemble").FromString(r.BoostedTreesSerializeEnsemble(handle)[1].numpy())


def test_all_ops_eagerly():
    assert_all_ops_work(lambda result: result)


@pytest.mark.thorough
def test_all_ops_run_while_a_tape_watches_their_floats():
    with tf.GradientTape() as tape:

        def watched(value):
            if type(value) is float or getattr(value, "dtype", None) == tf.float32:
                tape.watch(value := tf.convert_to_tensor(value))
            return value

        assert_all_ops_work(lambda result: result, lambda given: tf.nest.map_structure(watched, given))


def test_calls_keep_their_order_in_a_function():
    @tf.function(autograph=False)
    def program():
        handle = r.BoostedTreesEnsembleResourceHandleOp(shared_name="ordered")
        r.BoostedTreesCreateEnsemble(handle, 1, "")
        before = r.BoostedTreesPredict(handle, ROWS, 1)
        r.BoostedTreesDeserializeEnsemble(handle, 2, ensemble(STUMP))
        r.BoostedTreesCreateEnsemble(handle, 3, "")  # is ignored
        return before, r.BoostedTreesPredict(handle, ROWS, 1), r.BoostedTreesSerializeEnsemble(handle)[0]

    assert_same(program(), (np.float32([[0], [0]]), np.float32([[1], [2]]), np.int64(2)))


@pytest.mark.parametrize("logits", [1, 3])
@pytest.mark.parametrize("rows", [0, 1, 50])
def test_prediction_agrees_with_a_walk_of_each_row(logits, rows):
    rng = np.random.default_rng(0)
    features = [rng.integers(4, size=shape, dtype=np.int32) for shape in ([rows], [rows, 2], [rows, 1])]
    text, want = "", np.zeros([rows, logits])

    def grow(nodes, part, weight, depth):
        at = len(nodes)
        nodes.append("")
        if rng.random() < depth / 5:
            value = rng.integers(9, size=logits).tolist()
            want[part] += weight * np.array(value)
            nodes[at] = leaves(value if logits > 1 else value[0])
            return at
        (feature, dim), threshold = rng.choice([(0, 0), (1, 0), (1, 1), (2, 0)]), rng.integers(3)
        kind, column = rng.choice(["bucketized", "categorical"]), np.c_[features[feature]][:, dim]
        left = column <= threshold if kind == "bucketized" else column == threshold
        children = [grow(nodes, part & side, weight, depth + 1) for side in (left, ~left)]
        nodes[at] = split(feature, threshold, *children, kind, dim)
        return at

    for weight in (1, 0.5, 2, 0.25):
        grow(nodes := [], np.ones(rows, bool), weight, 5 if weight == 2 else 0)
        text += f"trees {{ {' '.join(nodes)} }} tree_weights: {weight} "
    handle = created(text)
    assert_same(r.BoostedTreesPredict(handle, features, logits), np.float32(want))
    from_roots = r.BoostedTreesTrainingPredict(handle, [0] * rows, [-1] * rows, features, logits)
    assert_same(from_roots.partial_logits, np.float32(want))


def update(handle, nodes, gains, pruning, depth=2):
    ones = np.ones([len(nodes), 1], np.float32)
    r.BoostedTreesUpdateEnsemble(
        handle, [0], [nodes], [gains], [[0] * len(nodes)], [-ones], [ones], depth, 1.0, pruning
    )


def test_pruning():
    early, late = created(""), created("")
    update(early, [0], [-1.0], pruning=1)
    assert len(stored(early).trees[0].nodes) == 1 and stored(early).growing_metadata.num_layers_attempted == 1
    update(late, [0], [1.0], pruning=2)
    update(late, [1, 2], [-1.0, 1.0], pruning=2)
    tree, about = stored(late).trees[0], stored(late).tree_metadata[0]
    assert [node.leaf.scalar for node in tree.nodes] == [0, -1, 0, 0, 2] and tree.nodes[2].bucketized_split.left_id == 3
    moves = [(move.new_node_id, *move.logit_change) for move in about.post_pruned_nodes_meta]
    assert moves == [(0, 0), (1, 0), (2, 0), (1, 1), (1, -1), (3, 0), (4, 0)]
    assert r.BoostedTreesTrainingPredict(late, [0], [3], [[0]], 1).partial_logits == 1


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        (split(0, 0, 0, 0), "a cycle"),
        (f"{split(0, 0, 1, 2)} {split(0, 0, 0, 2)} {leaves(1)}", "a cycle"),
        (f"{split(0, 0, 1, 5)} {leaves(1)}", "both children in its tree"),
        ("nodes { dense_split {} }", "no leaf, nor a split"),
        ("", "without nodes"),
        (f"{split(3, 0, 1, 2)} {leaves(1, 2)}", "a feature or a dim"),
        (f"{split(0, 0, 1, 2, dim=-1)} {leaves(1, 2)}", "a feature or a dim"),
        (leaves([1, 2]), "logits_dimension"),
        (f"{leaves(1)} }} trees {{ {leaves(1)}", "fewer tree_weights"),
    ],
)
def test_a_senseless_ensemble_is_kept_but_predicts_nothing(nodes, words):
    text = f"trees {{ {nodes} }} tree_weights: 1"
    handle = created(text)
    assert stored(handle).SerializeToString() == ensemble(text)
    for predict in (r.BoostedTreesPredict, lambda h, *rest: r.BoostedTreesTrainingPredict(h, [0, 0], [-1, -1], *rest)):
        with pytest.raises(tf.errors.InvalidArgumentError, match=words):
            predict(handle, ROWS, 1)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda handle: r.BoostedTreesDeserializeEnsemble(handle, 2, ensemble(STUMP)[:-3]), "Unable to parse"),
        (lambda handle: r.BoostedTreesDeserializeEnsemble(handle, 2, b"\x0a\x03\x0a\x01\xff"), "Unable to parse"),
        (lambda handle: update(handle, [1, 7], [1.0, 1.0], 0), "node_ids has 7"),
        (lambda handle: update(handle, [0], [1.0], 0), "no leaf"),
        (lambda handle: update(handle, [1, 2], [1.0], 0), "gains"),
        (lambda handle: r.BoostedTreesCenterBias(handle, [[1.0]], [[1.0]], 0.0, 0.0), "has grown"),
        (lambda handle: r.BoostedTreesTrainingPredict(handle, [1, 0], [0, 0], ROWS, 1), "cached_tree_ids has 1"),
        (lambda handle: r.BoostedTreesTrainingPredict(handle, [0, 0], [0, 3], ROWS, 1), "cached_node_ids has 3"),
    ],
)
def test_a_failure_leaves_the_ensemble_as_it_was(change, words):
    handle = created(STUMP)
    with pytest.raises(tf.errors.InvalidArgumentError, match=words):
        change(handle)
    assert_same(r.BoostedTreesSerializeEnsemble(handle), (np.int64(1), np.array(ensemble(STUMP), object)))


def test_a_resource_must_be_created_and_is_known_by_kind_and_name():
    trees, streams = (
        r.BoostedTreesEnsembleResourceHandleOp("", "one"),
        r.BoostedTreesQuantileStreamResourceHandleOp("", "one"),
    )
    r.BoostedTreesCreateQuantileStreamResource(streams, 0.1, 1)
    for use in (r.BoostedTreesSerializeEnsemble, lambda handle: r.BoostedTreesDeserializeEnsemble(handle, 1, "")):
        with pytest.raises(tf.errors.NotFoundError):
            use(trees)
    assert r.IsBoostedTreesQuantileStreamResourceInitialized(r.BoostedTreesQuantileStreamResourceHandleOp("", "one"))


def test_prediction_sees_one_ensemble_or_the_other_while_it_is_replaced():
    other = f"trees {{ {leaves(3)} }} trees {{ {split(0, 0, 2, 1)} {leaves(4, 5)} }} tree_weights: [1, 1]"
    handle, texts = created(STUMP), [ensemble(STUMP), ensemble(other)]
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        swaps = pool.submit(lambda: [r.BoostedTreesDeserializeEnsemble(handle, i, texts[i % 2]) for i in range(60)])

        def predictions():
            seen = set()
            while not swaps.done():
                seen.add(tuple(r.BoostedTreesPredict(handle, ROWS, 1).numpy().ravel()))
            return seen

        readers = [pool.submit(predictions) for _ in range(2)]
    assert len(swaps.result()) == 60 and set.union(*(reader.result() for reader in readers)) == {(1, 2), (8, 7)}


def at_once(calls):
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda call: call(), calls))


def grow(handle):
    """Adds a whole tree, so any such update can follow any other."""
    return r.BoostedTreesUpdateEnsemble(handle, [0], [[0]], [[1.0]], [[0]], [[[1.0]]], [[[1.0]]], 1, 1.0, 0)


def new_streams(name):
    streams = r.BoostedTreesQuantileStreamResourceHandleOp(shared_name=name)
    return streams, r.BoostedTreesCreateQuantileStreamResource(streams, 0.001, 1)


def add(streams, value):
    return r.BoostedTreesQuantileStreamResourceAddSummaries(streams, [[[float(value), 1.0, 0.0, 1.0]]])


def test_updates_from_threads_all_count_and_a_failed_one_frees_the_lock():
    handle, biased = created(""), created("")

    def fail():
        with pytest.raises(tf.errors.InvalidArgumentError, match="node_ids has 7"):
            update(handle, [7], [1.0], 0)

    def centre():
        r.BoostedTreesCenterBias(biased, [[-1.0]], [[1.0]], 0.0, 0.0)

    at_once([lambda: grow(handle), fail, centre] * 40)
    for each in (handle, biased):
        assert (r.BoostedTreesGetEnsembleStates(each)[0], r.BoostedTreesPredict(each, [[0]], 1)) == (41, 40)


def test_no_summary_is_lost_to_a_flush_or_to_new_boundaries():
    streams, _ = new_streams("threads")

    def flush():
        return r.BoostedTreesFlushQuantileSummaries(streams, 1)[0].numpy()[:, 1].sum()

    def set_boundaries():
        r.BoostedTreesQuantileStreamResourceDeserialize(streams, [[1.0]])

    results = at_once([*[lambda: add(streams, 1)] * 4, flush, set_boundaries] * 30)
    assert sum(filter(None, results)) + flush() == 120


def test_updates_in_one_run_of_a_graph_all_count():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        handle, (streams, create) = new_handle(), new_streams("graph")
        session.run([create, r.BoostedTreesCreateEnsemble(handle, 0, "")])
        first = [*(grow(handle) for _ in range(8)), *(add(streams, value) for value in range(8))]
        # These must not take the lock while they wait for others that need it.
        with tf.control_dependencies(first[::3]):
            later = [grow(handle), add(streams, 0)]
        flushed = r.BoostedTreesFlushQuantileSummaries(streams, 1)
        for _ in range(5):
            session.run(first + later)
        assert session.run(r.BoostedTreesPredict(handle, [[0]], 1)) == 45
        assert [session.run(flushed)[0][:, 1].sum() for _ in range(2)] == [45, 0]


def test_in_an_upgraded_model_one_of_several_creations_wins(tmp_path):
    with tf.Graph().as_default() as graph:
        stamp = tf.compat.v1.placeholder(tf.int64, [], "stamp")
        handle = tf.raw_ops.BoostedTreesEnsembleResourceHandleOp(shared_name="upgraded")
        create = {"tree_ensemble_handle": handle, "stamp_token": stamp, "tree_ensemble_serialized": ""}
        with tf.control_dependencies([tf.raw_ops.BoostedTreesCreateEnsemble(**create)]):
            tf.identity(tf.raw_ops.BoostedTreesGetEnsembleStates(tree_ensemble_handle=handle)[0], "found")
    (tmp_path / "old.pb").write_bytes(graph.as_graph_def().SerializeToString())
    dynops.upgrade_model(tmp_path / "old.pb", tmp_path / "new.pb")
    definition = tf.compat.v1.GraphDef.FromString((tmp_path / "new.pb").read_bytes())
    assert any(node.op == "MutexLock" for function in definition.library.function for node in function.node_def)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(definition, name="")
        assert len(set(at_once(lambda i=i: session.run("found:0", {"stamp:0": i}) for i in range(16)))) == 1


@pytest.mark.parametrize("logits", [1, 2])
def test_a_grown_ensemble_is_what_parsing_its_message_gives(logits):
    rng, handle = np.random.default_rng(0), created("")
    rows = [rng.integers(4, size=[30, 2], dtype=np.int32) for _ in range(9)]
    for step in range(14):
        start, end = r.BoostedTreesGetEnsembleStates(handle)[4].numpy()
        count = end - start
        # A split on the last feature is pruned, after which no row needs that feature.
        ids = np.int32(rng.integers(9, size=count))
        gains = np.float32(np.where(ids == 8, -1, 1) if start else [1])
        ids = ids if start else ids % 8
        kinds = rng.choice(["INEQUALITY_DEFAULT_LEFT", "EQUALITY_DEFAULT_RIGHT"], count)
        sides = np.float32(rng.integers(9, size=[2, count, logits]))
        parts = ids, ids % 2, np.arange(start, end, dtype=np.int32), gains, ids % 3, *sides, kinds
        r.BoostedTreesUpdateEnsembleV2(handle, *([part] for part in parts), 2, 1.0, 2, logits_dimension=logits)
        fresh = new_handle()
        r.BoostedTreesCreateEnsemble(fresh, *r.BoostedTreesSerializeEnsemble(handle))
        cached = np.int32(rng.integers(step // 4, step // 2 + 1, size=30)), [-1] * 30
        for ask in (
            r.BoostedTreesGetEnsembleStates,
            lambda each: r.BoostedTreesPredict(each, rows[:8], logits),
            lambda each, cached=cached: r.BoostedTreesTrainingPredict(each, *cached, rows[:8], logits),
        ):
            assert_same(ask(handle), ask(fresh))
    whole, late = (r.BoostedTreesTrainingPredict(handle, [first] * 30, [-1] * 30, rows, logits) for first in (0, 5))
    early = new_handle()
    message = stored(handle)
    del message.trees[5:]
    r.BoostedTreesCreateEnsemble(early, 0, message.SerializeToString())
    assert_same(whole.partial_logits, late.partial_logits + r.BoostedTreesPredict(early, rows, logits))
    assert_same(whole[1:], late[1:])
    assert any(about.post_pruned_nodes_meta for about in message.tree_metadata)


def test_a_step_of_training_parses_only_the_last_trees(monkeypatch):
    sizes, parse = [], trees.parse
    monkeypatch.setattr(trees, "parse", lambda text: sizes.append(len((found := parse(text)).trees)) or found)
    handle = created(f"{STUMP} " * 200 + f"trees {{ {leaves(0)} }} tree_weights: 1 tree_metadata {{}}")
    grow(handle)
    assert r.BoostedTreesTrainingPredict(handle, [200], [0], [[0]], 1).tree_ids == 201
    assert sizes == [2, 2] and r.BoostedTreesPredict(handle, ROWS, 1).numpy().tolist() == [[201], [401]]


@pytest.mark.parametrize("as_quantiles", [False, True])
def test_boundaries_split_the_weight_evenly(as_quantiles):
    rng = np.random.default_rng(0)
    values, weights = np.float32(rng.normal(size=(4, 3000))), np.float32(rng.random((4, 3000)))
    streams = r.BoostedTreesQuantileStreamResourceHandleOp(shared_name=f"even {as_quantiles}")
    r.BoostedTreesCreateQuantileStreamResource(streams, 0.01, 1, max_elements=values.size)
    for batch in zip(values, weights):
        r.BoostedTreesQuantileStreamResourceAddSummaries(
            streams, r.BoostedTreesMakeQuantileSummaries(batch[:1], batch[1], 0.01)
        )
    r.BoostedTreesQuantileStreamResourceFlush(streams, 11, generate_quantiles=as_quantiles)
    (found,) = r.BoostedTreesQuantileStreamResourceGetBucketBoundaries(streams, 1)
    shares = [weights[values <= boundary].sum() / weights.sum() for boundary in found.numpy()]
    np.testing.assert_allclose(shares, np.linspace(0, 1, 11), atol=0.02 if as_quantiles else 0.1)
    assert r.BoostedTreesFlushQuantileSummaries(streams, 1)[0].shape == [0, 4]
    for slip, words in (
        (lambda: r.BoostedTreesQuantileStreamResourceGetBucketBoundaries(streams, 2), "is for 2 streams"),
        (lambda: r.BoostedTreesQuantileStreamResourceAddSummaries(streams, [[[1.0]]]), "4 columns"),
        (lambda: r.BoostedTreesQuantileStreamResourceFlush(streams, 0), "num_buckets"),
        (lambda: r.BoostedTreesMakeQuantileSummaries([[np.nan]], [1.0], 0.1), "NaN"),
    ):
        with pytest.raises(tf.errors.InvalidArgumentError, match=words):
            slip()


def test_what_xla_cannot_compile_says_so():
    assert tf.function(lambda x: r.BoostedTreesBucketize([x], [[1.0, 2.0]])[0], jit_compile=True)([1.5]) == 1
    handle = created(STUMP)
    for op, call in (
        ("BoostedTreesPredict", lambda ids: r.BoostedTreesPredict(handle, [ids], 1)),
        ("BoostedTreesAggregateStats", lambda ids: r.BoostedTreesAggregateStats(ids, [[1.0]], [[1.0]], [[0]], 1, 1)),
    ):
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"{op} runs through a fallback that XLA cannot"):
            tf.function(call, jit_compile=True)(tf.constant([0]))
        assert "XLA cannot compile" in dynops.describe(op).notes[0]
    assert "runs in Python" in " ".join(dynops.describe("BoostedTreesUpdateEnsemble").notes)
