"""A term has one meaning: on known values, as nodes, and by Python's own arithmetic."""

import operator

import numpy as np
import pytest
import tensorflow as tf
from helpers import child, draws, thorough
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import dynops
from dynops import terms as t
from dynops._core import _tf
from dynops._core.check.node import Node
from dynops._core.schema import registry
from dynops._repairs import fitting
from dynops._repairs.requirements import NOTHING_KNOWN
from dynops._repairs.terms import bound

X, Y = t.values("x"), t.values("y")
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
INTEGERS = [tf.uint8, tf.int8, tf.uint32, tf.int32, tf.int64, tf.uint64]
DTYPES = [*INTEGERS, tf.bool, tf.bfloat16, tf.float16, tf.float32, tf.float64, tf.complex64, tf.quint8, tf.string]
EDGES = [sign * 2**bits + step for sign in (1, -1) for bits in (0, 7, 8, 31, 53, 63, 64) for step in (-1, 0, 1)]


def bind(term, dtypes, default=True):
    """To an op with the inputs x and y, each of any dtype."""
    spec = registry.get("QuantizedMul")
    node = Node(spec, {"T1": dtypes[0], "T2": dtypes[1], "Toutput": tf.qint32})
    return bound.TermBinder(node).condition(fitting.condition(spec, term), default=default)


def facts_of(inputs, hidden):
    def unless_hidden(kind, read):
        return lambda index: None if (kind, index) in hidden else read(inputs[index])

    return bound.Facts(unless_hidden("shape", lambda x: tuple(x.shape)), unless_hidden("values", _tf.array_view))


def known(condition, inputs, hidden=()):
    return bound.holds(condition, facts_of(inputs, hidden))


def at_run_time(condition, dtypes, facts=NOTHING_KNOWN, shapes=(None, None)):
    specs = list(map(tf.TensorSpec, shapes, dtypes))
    function = tf.function(lambda *inputs: bound.holds_at_run_time(condition, inputs, facts), specs, autograph=False)
    return lambda inputs: function(*inputs).numpy().item()


def tensors(dtype):
    """Their floats add and multiply without rounding, since the order of a sum is TensorFlow's to choose."""
    plain = {tf.quint8: tf.uint8, tf.bfloat16: tf.float32}.get(dtype, dtype)
    if plain.is_integer:
        items = st.integers(0, 3) | st.sampled_from([n for n in EDGES if plain.min <= n <= plain.max])
    elif plain.is_floating:
        items = st.sampled_from([0.0, 1.0, 2.0, -1.5, 0.25, np.nan, np.inf])
    else:
        items = st.sampled_from({tf.bool: [False, True], tf.string: [b"a"], tf.complex64: [0, 1, 2j]}[dtype])
    drawn = arrays.arrays(
        plain.as_numpy_dtype, arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3), elements=items
    )
    return drawn.map(lambda array: (tf.bitcast if dtype.is_quantized else tf.cast)(tf.constant(array, plain), dtype))


def applied(functions, *operands):
    return st.builds(lambda function, *given: function(*given), st.sampled_from(functions), *operands)


NAMES = st.sampled_from("xy")
CONSTANTS = st.integers(-2, 3) | st.sampled_from([*EDGES, 0.5, -1.5, [1, 2], [2], [0.5, 1]])
LEAVES = applied([t.values, t.values, t.shape, t.rank, t.size], NAMES) | st.builds(t.dim, NAMES, st.integers(-2, 2))
INDEXES = st.integers(-2, 2) | LEAVES
ENDS = st.none() | INDEXES
PICKED = st.one_of(
    LEAVES,
    applied([operator.getitem, t.column], LEAVES, INDEXES),
    st.builds(lambda items, start, stop: items[start:stop], LEAVES, ENDS, ENDS),
    st.builds(t.dim, NAMES, INDEXES),
)
# Nothing here passes 2**100, up to which integers are exact.
SMALL = st.integers(-3, 3) | st.sampled_from([2**31, 0.5]) | st.builds(t.rank, NAMES)
COMPUTED = st.one_of(
    PICKED,
    applied([operator.add, operator.sub, operator.floordiv, operator.mod], PICKED, PICKED | CONSTANTS),
    applied(ARITHMETIC, PICKED, SMALL),
)
NUMBERS = st.one_of(
    COMPUTED,
    applied([t.total, t.least, t.most], COMPUTED),
    applied([operator.add, operator.sub, operator.floordiv, operator.mod], COMPUTED, PICKED | CONSTANTS),
    st.builds(t.product, st.builds(t.shape, NAMES)),
)
COMPARED = st.one_of(
    applied([*COMPARISONS, t.same, t.among], NUMBERS, PICKED | CONSTANTS),
    applied(COMPARISONS, st.builds(t.product, LEAVES), st.sampled_from([0, 1, 2**63])),
    applied([t.ascending, t.row_major], COMPUTED),
)
CONDITIONS = st.recursive(
    COMPARED,
    lambda inner: (
        applied([operator.and_, operator.or_, t.when], inner, inner | LEAVES)
        | applied(COMPARISONS, st.builds(t.total, inner), st.integers(0, 2))
    ),
    max_leaves=3,
)


@pytest.mark.parametrize("count", [40, thorough(300)])
def test_the_two_interpreters_agree(count):
    verdicts = []

    @draws(count)
    @given(CONDITIONS, st.tuples(*[st.sampled_from(DTYPES)] * 2), st.booleans(), st.data())
    def agree(term, dtypes, default, data):
        condition = bind(term, dtypes, default)
        nodes = at_run_time(condition, dtypes)
        for _ in range(6):
            inputs = [data.draw(tensors(dtype)) for dtype in dtypes]
            verdicts.append(known(condition, inputs))
            assert nodes(inputs) is verdicts[-1], term.words()
            for hidden in ({("values", 0)}, {("values", 0), ("values", 1), ("shape", 1)}):
                assert known(condition, inputs, hidden) in (None, verdicts[-1]), term.words()
        # What is known while tracing takes the place of nodes.
        hidden = data.draw(st.sets(st.sampled_from([("values", 0), ("values", 1), ("shape", 0), ("shape", 1)])))
        partly = at_run_time(condition, dtypes, facts_of(inputs, hidden), [[None] * x.shape.rank for x in inputs])
        assert partly(inputs) is verdicts[-1], term.words()

    agree()
    assert 0.2 < np.mean(verdicts) < 0.8


@pytest.mark.parametrize("compute", ARITHMETIC)
@pytest.mark.parametrize("dtypes", [(tf.uint8, tf.int32), thorough((tf.int64, tf.int64)), (tf.uint64, tf.int64)])
def test_integers_are_those_of_python(compute, dtypes):
    result = compute(X[0] * 3 + 1, Y[0])
    condition = bind(result == t.values("y")[1] * 2**62 + t.values("y")[2], [dtypes[0], tf.int64])
    nodes = at_run_time(condition, [dtypes[0], tf.int64])
    for x in (n for n in EDGES if dtypes[0].min <= n <= dtypes[0].max):
        for y in (n for n in EDGES if n and dtypes[1].min <= n <= dtypes[1].max):
            high, low = divmod(wanted := compute(x * 3 + 1, y), 2**62)
            for error in (0, 1) if abs(wanted) < 2**100 else ():
                inputs = [tf.constant([x], dtypes[0]), tf.constant([y, high, low + error], tf.int64)]
                assert known(condition, inputs) is nodes(inputs) is (not error), (x, y)


F32 = np.float32
MISSING = t.dim("x", 5) == 1


@pytest.mark.parametrize(
    ("term", "x", "y", "verdict"),
    [
        (MISSING, [1], 0, True),
        ((t.rank("x") == 2) & MISSING, [1], 0, False),
        (MISSING & (t.rank("x") == 2), [1], 0, False),
        (MISSING | (t.rank("x") == 2), [1], 0, True),
        (t.when(MISSING, X > 1), [1], 0, True),
        (t.when(MISSING | (Y == 0), X > 1), [1], 0, False),
        ((X > 0) & (Y > 0), [1, 1], [1, 1, 0], False),
        ((X > 0) & (Y > 0), np.int32([]), 0, False),
        ((X > 0) | (Y > 0), [1, 0], [0, 1], True),
        ((X > 0) | (Y > 0), [1, 0], [1, 0], False),
        (X < Y, [1, 2], [0, 0, 0], True),
        (X < Y, [[1, 2], [3, 4]], [4, 4], False),
        (X // Y > 5, [1], [0], True),
        (X - 1 >= 0, np.uint8([0]), 0, False),
        (X % 2 == 0, np.int64([2**53 + 1]), 0, False),
        (X % 2 == 1, np.uint64([2**63 + 1]), 0, True),
        (X + 1 > X, np.int64([2**63 - 1]), 0, True),
        (t.product(X) < 2**63, np.int64([2**32, 2**32]), 0, False),
        (t.product(X) == 0, np.int64([2**62] * 20 + [0]), 0, True),
        (t.total(X > 0) == 2, [1, 0, 5], 0, True),
        (X <= 0.1, F32([0.1]), 0, True),
        (X < 0.1, F32([0.1]), 0, False),
        (X >= 0.7, np.float16([0.7]), 0, True),
        (X <= 0.1, np.float64([F32(0.1)]), 0, False),
        (X >= 1e-10, np.float16([0]), 0, False),
        (X > 0, F32([1e-45]), 0, False),
        (t.when(X < 0, Y > 0), F32(np.nan), 0, True),
        (t.when(t.least(X) < 0, Y > 0), F32([np.nan, -1]), 0, True),
        (t.same(X, Y), [[1, 2]], [1, 2], False),
        (t.among(X, Y), [1, 2, 3], [3, 4], False),
        (X != 0, np.complex64([1j]), 0, True),
        (X > 0, [b"a"], 0, True),
    ],
    ids=lambda value: value.words() if isinstance(value, type(X)) else "",
)
def test_what_terms_mean(term, x, y, verdict):
    inputs = [tf.constant(x), tf.constant(y)]
    dtypes = [tensor.dtype for tensor in inputs]
    condition = bind(term, dtypes)
    assert known(condition, inputs) is at_run_time(condition, dtypes)(inputs) is verdict


def test_words_keep_their_brackets():
    a, b, c = map(t.values, "abc")
    terms = [a - b - c, a - (b - c), a // b * c, a // (b * c), t.total(a) + b, t.total(a + b), (a + b)[0], a + b[0]]
    assert [term.words().replace("'", "") for term in terms] == [
        *("a - b - c", "a - (b - c)", "a // b * c", "a // (b * c)"),
        *("the sum of a + b", "the sum of (a + b)", "(a + b)[0]", "a + b[0]"),
    ]


def test_through_calls():
    """A Python number, a float attr and a dtype that changes between calls; and two requirements in the same words."""

    def program():
        import pytest
        import tensorflow as tf

        import dynops
        from dynops import ops, raw_ops
        from dynops import terms as t

        dynops.library("Floor").require(t.values("x") <= 0.1, t.values("x") >= 0.1, why="A test.")
        dynops.library("LeakyRelu").require(t.attr("alpha") == 0.2, why="A test.")
        sides = t.values("x"), t.values("y")
        dynops.library("Sub").require(sides[0] == sides[1], t.same(*sides), why="A test.")
        for _ in range(2):
            for x in (0.1, tf.constant(0.1), tf.constant(0.1, tf.float64), tf.constant(0.1, tf.float16)):
                raw_ops.Floor(x)
                tf.function(lambda x: ops.Floor()(x))(x)
            ops.LeakyRelu()(1.0), ops.LeakyRelu(alpha=0.2)(1.0)
            with pytest.raises(dynops.ShapeError):
                raw_ops.Floor(tf.cast(tf.constant(0.1), tf.float64))
            with pytest.raises(dynops.ShapeError):
                raw_ops.Sub([1, 1], [1])

    child(program)


@pytest.mark.parametrize(
    ("term", "words"),
    [
        (t.attr("padding") < 3, "'padding' is a string, so it can only be compared"),
        (t.attr("T") + 1 == 2, "'T' is a type, so it can only be compared"),
        (t.attr("padding") == t.rank("input"), "'padding' can never be the rank of 'input'"),
        (t.among(t.attr("strides"), "a"), "'strides' can never be 'a'"),
        (t.dim("input", 0.5) == 1, "an index must be an int or a term, not 0.5"),
        (t.rank("input") == None, "None is no number and no term"),  # noqa: E711
    ],
)
def test_a_term_that_could_never_be_worked_out_is_refused(term, words):
    with pytest.raises(dynops.Error, match=words):
        dynops.library("Conv2D").require(term, why="A test.")
