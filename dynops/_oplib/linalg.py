"""Ops on matrices."""

import tensorflow as tf

from dynops._core.check.node import Node
from dynops._core.schema.records import InPrograms
from dynops._oplib.entry import library, wrapper_for
from dynops._repairs.fallbacks import FlatFunction
from dynops._repairs.terms.vocabulary import attr, dim, matches

library("Einsum").require(
    matches(attr("equation"), r"([^.]|\.\.\.)*"),
    why="The kernel takes any dot for the start of an ellipsis, and can end the process.",
    wording="the dots in 'equation' must come in threes",
)


@wrapper_for("MatrixLogarithm", when=dim("input", -1) > 2, in_programs=InPrograms.NEVER)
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
