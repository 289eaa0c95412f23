"""Ops on matrices."""

from typing import Any

import tensorflow as tf

from dynops._dispatch.kernel_call import KernelCall
from dynops._oplib.gradients.rules import as_that_of, decomposition_for, give, gradient_for, moved, run
from dynops._terms.vocabulary import attr

give("MatrixDiagV2 MatrixDiagV3 MatrixDiagPartV2 MatrixDiagPartV3", moved, "padding_value")
for _op in ("MatrixDiag", "MatrixDiagPart", "MatrixSetDiag"):
    # The registered gradients align a band as V3 does by default.
    give(f"{_op}V2", as_that_of(f"{_op}V3", align=b"LEFT_LEFT"))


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
def _logarithm(call: KernelCall, upstream: tf.Tensor) -> Any:
    """A function of the block matrix [[A, E], [0, A]] has its derivative at A along E in the upper right."""
    adjoint, size = tf.linalg.adjoint(call["input"]), tf.shape(upstream)[-1]
    blocks = tf.concat([tf.concat([adjoint, upstream], -1), tf.concat([tf.zeros_like(adjoint), adjoint], -1)], -2)
    return {"input": run("MatrixLogarithm", input=blocks)[..., :size, size:]}


@decomposition_for("MatrixSolveLs", "l2_regularizer")
@decomposition_for("MatrixSolveLs", when=attr("fast") == 0)
def _least_squares(call: KernelCall) -> Any:
    """For a matrix of full rank. At any other, the solution is not continuous."""
    matrix, rhs = call["matrix"], call["rhs"]
    l2 = tf.cast(call["l2_regularizer"] * float(call["fast"]), matrix.dtype)

    def solved(gram: tf.Tensor, sides: tf.Tensor) -> tf.Tensor:
        return tf.linalg.solve(gram + l2 * tf.eye(tf.shape(gram)[-1], dtype=gram.dtype), sides)

    return tf.cond(
        tf.shape(matrix)[-2] >= tf.shape(matrix)[-1],
        lambda: solved(tf.matmul(matrix, matrix, adjoint_a=True), tf.matmul(matrix, rhs, adjoint_a=True)),
        lambda: tf.matmul(matrix, solved(tf.matmul(matrix, matrix, adjoint_b=True), rhs), adjoint_a=True),
    )
