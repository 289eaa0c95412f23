"""Ops on matrices."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from dynops._core import _tf
from dynops._core._errors import ShapeError
from dynops._core.check.node import Node
from dynops._oplib.builds import ASSUMES_RANK, MISSHAPES, before
from dynops._oplib.entry import after, around, library
from dynops._oplib.gradient_kit import as_that_of, decomposition_for, give, gradient_for, moved, run, with_control_flow
from dynops._oplib.long_sums import BFLOAT16, FLOAT16, SHORT, gradient_adds_up, long_sum
from dynops._oplib.outputs import without_meaning, zero_unless
from dynops._oplib.plain_ops import in_plain_ops
from dynops._repairs import gradients
from dynops._repairs.gradients import Upstream
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.rules import FlatFunction, InPrograms, Registered
from dynops._repairs.terms import on_arrays
from dynops._repairs.terms.term import SHAPE, Operator, Term, leading, trailing
from dynops._repairs.terms.vocabulary import attr, dim, matches, rank, values, when

_TIE = 8  # roundings of their sum, by which two singular values may differ

library("Einsum").require(
    matches(attr("equation"), r"([^.]|\.\.\.)*"),
    why="The kernel takes any dot for the start of an ellipsis, and can end the process.",
    wording="the dots in 'equation' must come in threes",
)


@around("MatrixLogarithm", when=dim("input", -1) > 2, in_programs=InPrograms.NEVER)
def _logarithm(node: Node, inputs: list[tf.Tensor], inner: FlatFunction) -> list[tf.Tensor]:
    """A singular matrix has none, and gives NaN.

    The kernel gives that too, unless three eigenvalues lie close together. Then it takes square roots until they are
    near 1, which for 0 is never. Eig finds the eigenvalues that it does, since both use one Schur decomposition.
    """
    (matrices,) = inputs
    identity = tf.eye(tf.shape(matrices)[-1], dtype=matrices.dtype)
    is_finite = tf.reduce_all(tf.math.is_finite(abs(matrices)), [-2, -1], keepdims=True)
    finite = tf.where(is_finite, matrices, identity)
    eigenvalues = tf.raw_ops.Eig(input=tf.stop_gradient(finite), Tout=finite.dtype, compute_v=False).e
    is_regular = is_finite & tf.reduce_all(tf.not_equal(eigenvalues, 0), -1)[..., None, None]
    (result,) = inner(node, [tf.where(is_regular, matrices, identity)])
    return [tf.where(is_regular, result, tf.constant(complex("nan+nanj"), result.dtype))]


if before("2.22"):
    library("MatrixDiagV2 MatrixDiagV3 MatrixSetDiagV2 MatrixSetDiagV3").require(
        when(values("k")[0] != values("k")[-1], rank("diagonal") >= 2), why=ASSUMES_RANK
    )


without_meaning("Svd", "u v", attr("compute_uv") == 0)
without_meaning("Eig SelfAdjointEigV2", "v", attr("compute_v") == 0)


@after("MatrixSolveLs", when=dim("matrix", -2) == 0, cause=MISSHAPES)
def _without_equations(call: KernelCall) -> Any:
    """Every vector is a solution, and zero is the shortest."""
    return zero_unless(tf.shape(call["matrix"])[-2] > 0, call, "output")


def _is_band(call: KernelCall, upstream: Upstream) -> bool | None:
    diagonals = tf.get_static_value(call["k"])
    return None if diagonals is None else bool(np.ptp(diagonals))


give("MatrixDiagV2 MatrixDiagV3 MatrixDiagPartV2 MatrixDiagPartV3", moved, "padding_value")
for _op in ("MatrixDiag", "MatrixDiagPart", "MatrixSetDiag"):
    # The registered gradients align a band as V3 does by default.
    give(f"{_op}V2", as_that_of(f"{_op}V3", align=b"LEFT_LEFT"), is_needed=_is_band)


@gradient_for("Lu")
def _lu(call: KernelCall, upstream: tf.Tensor, _: None) -> Any:
    upper = tf.linalg.band_part(call["lu"], 0, -1)
    lower = call["lu"] - upper + tf.eye(tf.shape(upper)[-1], dtype=upper.dtype)
    of_upper = tf.linalg.band_part(upstream, 0, -1)
    by_lower = tf.matmul(lower, upstream - of_upper, adjoint_a=True)
    middle = by_lower + tf.linalg.band_part(tf.matmul(of_upper, upper, adjoint_b=True) - by_lower, 0, -1)
    left = tf.linalg.triangular_solve(lower, middle, lower=True, adjoint=True)
    permuted = tf.linalg.adjoint(tf.linalg.triangular_solve(upper, tf.linalg.adjoint(left), lower=False))
    chosen_rows = tf.cast(tf.one_hot(call["p"], tf.shape(upper)[-1]), upper.dtype)
    return {"input": tf.matmul(chosen_rows, permuted, transpose_a=True)}


@gradient_for("MatrixLogarithm")
def _of_logarithm(call: KernelCall, upstream: tf.Tensor) -> Any:
    """A function of the block matrix [[A, E], [0, A]] has its derivative at A along E in the upper right."""
    adjoint, size = tf.linalg.adjoint(call["input"]), tf.shape(upstream)[-1]
    blocks = tf.concat([tf.concat([adjoint, upstream], -1), tf.concat([tf.zeros_like(adjoint), adjoint], -1)], -2)
    return {"input": run("MatrixLogarithm", input=blocks)[..., :size, size:]}


_IS_COMPLEX = (attr("T") == tf.complex64) | (attr("T") == tf.complex128)


@in_plain_ops("MatrixSolveLs", takes_any_size=False)
@decomposition_for("MatrixSolveLs", "matrix", when=_IS_COMPLEX & (attr("fast") != 0))  # TensorFlow's lacks a conjugate
def _solved(call: KernelCall) -> tf.Tensor:
    """XLA decomposes only real matrices, so a complex system becomes a real one of twice the size."""
    matrix, rhs = call["matrix"], call["rhs"]
    if not matrix.dtype.is_complex:
        return _solved_if_real(call, matrix, rhs)
    real, imaginary = tf.math.real(matrix), tf.math.imag(matrix)
    blocks = tf.concat([tf.concat([real, -imaginary], -1), tf.concat([imaginary, real], -1)], -2)
    return tf.complex(
        *tf.split(_solved_if_real(call, blocks, tf.concat([tf.math.real(rhs), tf.math.imag(rhs)], -2)), 2, -2)
    )


def _solved_if_real(call: KernelCall, matrix: tf.Tensor, rhs: tf.Tensor) -> tf.Tensor:
    rows, columns = (_tf.static_dims(matrix) or (None, None))[-2:]
    if rows is None or columns is None:
        raise ShapeError("MatrixSolveLs: this call needs to know the last two dims of 'matrix' while tracing.")
    if not call["fast"]:
        return _shortest_solution(matrix, rhs, is_tall=rows >= columns)
    gram = tf.matmul(matrix, matrix, adjoint_a=rows >= columns, adjoint_b=rows < columns)
    ridge = tf.cast(call["l2_regularizer"], matrix.dtype) * tf.eye(min(rows, columns), dtype=matrix.dtype)
    factor = tf.linalg.cholesky(gram + ridge)
    if rows >= columns:
        return tf.linalg.cholesky_solve(factor, tf.matmul(matrix, rhs, adjoint_a=True))
    return tf.matmul(matrix, tf.linalg.cholesky_solve(factor, rhs), adjoint_a=True)


def _shortest_solution(matrix: tf.Tensor, rhs: tf.Tensor, is_tall: bool) -> tf.Tensor:
    """For bases U and V of the spaces of the columns and of the rows, the pseudoinverse is V (U' A V)^-1 U'.

    The matrix maps its constant singular vectors to such bases. So the gradient needs none of the decomposition,
    and holds for equal singular values too.
    """
    outer, square = tf.linalg.qr(tf.stop_gradient(matrix if is_tall else tf.linalg.adjoint(matrix)))
    singular, inner, other = tf.linalg.svd(square)  # of the whole matrix, XLA's would hold a square of its longer side
    left, right = (outer @ inner, other) if is_tall else (other, outer @ inner)
    least = 4 * np.finfo(matrix.dtype.as_numpy_dtype).eps * singular.shape[-1] * singular[..., :1]
    scales = tf.math.divide_no_nan(tf.cast(singular > least, matrix.dtype), singular)[..., None, :]
    columns, rows = matrix @ right * scales, tf.matmul(matrix, left, adjoint_a=True) * scales
    middle = tf.matmul(columns, matrix @ rows, adjoint_a=True) + tf.linalg.diag(
        tf.cast(singular <= least, matrix.dtype)
    )
    return rows @ tf.linalg.solve(middle, tf.matmul(columns, rhs, adjoint_a=True))


@gradient_for("MatrixSolveLs", when=attr("fast") == 0, registered=Registered.RAISES)
def _least_squares(call: KernelCall, upstream: tf.Tensor) -> Any:
    """The derivative of the pseudoinverse, for as long as the rank stays.

    The op itself applies each pseudoinverse, since the normal equations would square the condition number.
    """
    matrix, solution = call["matrix"], call["output"]
    adjoint = tf.linalg.adjoint(matrix)

    def solved(side: tf.Tensor, rhs: tf.Tensor) -> tf.Tensor:
        return run("MatrixSolveLs", call, matrix=side, rhs=rhs)

    of_rhs = solved(adjoint, upstream)
    found = {"rhs": of_rhs, "l2_regularizer": tf.zeros_like(call["l2_regularizer"])}
    if call.wants("matrix"):
        residual, unreached = call["rhs"] - matrix @ solution, upstream - adjoint @ of_rhs
        found["matrix"] = (
            tf.matmul(residual, solved(matrix, of_rhs), adjoint_b=True)
            + tf.matmul(solved(adjoint, solution), unreached, adjoint_b=True)
            - tf.matmul(of_rhs, solution, adjoint_b=True)
        )
    return found


@gradient_for("MatrixSolveLs", "l2_regularizer")
def _regularizer(call: KernelCall, upstream: tf.Tensor) -> Any:
    """The solution changes by itself, negated and solved for the smaller Gram matrix, as in the kernel."""
    matrix, l2 = call["matrix"], call["l2_regularizer"]

    def solved(gram: tf.Tensor, sides: tf.Tensor) -> tf.Tensor:
        return tf.linalg.solve(gram + tf.cast(l2, gram.dtype) * tf.eye(tf.shape(gram)[-1], dtype=gram.dtype), sides)

    def of_tall() -> tf.Tensor:
        return solved(tf.matmul(matrix, matrix, adjoint_a=True), call["output"])

    def of_wide() -> tf.Tensor:
        gram = tf.matmul(matrix, matrix, adjoint_b=True)
        return tf.matmul(matrix, solved(gram, solved(gram, call["rhs"])), adjoint_a=True)

    rows, columns = matrix.shape[-2:].as_list() if matrix.shape.rank else (None, None)
    if rows is None or columns is None:
        change = with_control_flow(tf.cond, tf.shape(matrix)[-2] >= tf.shape(matrix)[-1], of_tall, of_wide)
    else:
        change = of_tall() if rows >= columns else of_wide()
    return {"l2_regularizer": -tf.cast(tf.math.real(tf.reduce_sum(tf.math.conj(upstream) * change)), l2.dtype)}


library("Cholesky").flaw(
    "gradient", "Its gradient is that for a symmetric matrix, though the kernel reads only the lower triangle."
)
library("Eig").flaw(
    "gradient", "The phases of the vectors are arbitrary, so the gradient of 'v' holds for a loss that ignores them."
)


def _summed_labels(sizes: Sequence[Any], equation: bytes, side: int, is_alone: bool) -> int:
    """How many terms an input's axes give each sum. With `is_alone`, only the axes that no other input has count."""
    inputs, _, result = equation.decode().partition("->")
    sides = inputs.split(",")
    kept = result + (sides[side - 1] if is_alone and len(sides) > 1 else "")
    before, dots, after = sides[side].partition("...")
    labels = before + "." * (len(sizes) - len(before + after) if dots else 0) + after
    return on_arrays.size([each for label, each in zip(labels, sizes) if label not in kept])


_summed = Operator("the terms of '{}' in {}, as input {}, alone if {}", _summed_labels, reads=SHAPE)


def _einsum_is_long(is_alone: bool) -> Term:
    first, last = (
        _summed(name("inputs"), attr("equation"), at, is_alone) for name, at in ((leading, 0), (trailing, -1))
    )
    return (first > SHORT) | (last > SHORT)


long_sum("Einsum", _einsum_is_long(is_alone=True), FLOAT16)
long_sum("Einsum", _einsum_is_long(is_alone=False), BFLOAT16, unless_onednn=True)
long_sum("Qr", dim("input", -2) > SHORT, under_xla=True, takes_any_size=False)
gradient_adds_up("BatchMatMulV2 BatchMatMulV3 Einsum MatrixDiagV2 MatrixDiagV3 MatrixDiagPartV2 MatrixDiagPartV3")


def _tied(singular: Any) -> tf.Tensor:
    """Which pairs of singular values differ only by rounding."""
    rows, columns = singular[..., :, None], singular[..., None, :]
    return abs(rows - columns) <= _TIE * np.finfo(singular.dtype.as_numpy_dtype).eps * (rows + columns)


def _has_ties(call: KernelCall, upstream: Upstream) -> bool | None:
    if upstream[1] is None and upstream[2] is None:
        return False
    return bool(np.count_nonzero(_tied(call["s"])) > np.size(call["s"])) if tf.executing_eagerly() else None


@gradient_for(
    "Svd",
    when=attr("compute_uv") != 0,
    is_needed=_has_ties,
    why="Where singular values are equal, TensorFlow drops a part of its gradient.",
)
def _at_ties(call: KernelCall, *upstream: Any) -> Any:
    """For two equal values, TensorFlow drops the terms in 1/(si - sj) and 1/(si + sj). Only the first is singular.

    Values that differ only by rounding are made equal first, or that term would be one rounding error over another.
    """
    singular, left, right = call.outputs
    largest_alike = tf.reduce_max(tf.where(_tied(singular), singular[..., None, :], 0), -1)
    singular += tf.stop_gradient(largest_alike - singular)
    found = gradients.registered(dataclasses.replace(call, outputs=[singular, left, right]), upstream)["input"]

    count = tf.shape(singular)[-1]
    left, right, of_left, of_right = (
        each[..., :count] for each in (left, right, *gradients.filled(call, upstream)[1:])
    )
    turn = tf.matmul(left, of_left, adjoint_a=True) - tf.matmul(right, of_right, adjoint_a=True)
    rows, columns = singular[..., :, None], singular[..., None, :]
    is_pair = tf.equal(rows, columns) & ~tf.eye(count, dtype=tf.bool)
    weights = tf.math.divide_no_nan(tf.cast(is_pair, singular.dtype), 2 * (rows + columns))
    kept = tf.cast(weights, turn.dtype) * (turn - tf.linalg.adjoint(turn))
    return {"input": found + left @ tf.matmul(kept, right, adjoint_b=True)}


library("SelfAdjointEigV2 Eig").note("Where eigenvalues are equal, the gradient through 'v' is no derivative.")
library("Svd").note(
    "Where singular values are equal, its gradient is right for a loss of 's' or of u @ v.T, but not for every loss."
)
library("MatrixSquareRoot MatrixTriangularSolve Qr").flaw(
    "special", "For a singular matrix, its gradient is NaN or raises."
)
