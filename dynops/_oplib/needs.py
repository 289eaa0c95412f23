"""What a fallback requires of its inputs, as terms, and checks on what only it can know, such as its state.

Each failure is an InvalidArgumentError.
"""

from typing import Any

import tensorflow as tf

from dynops._repairs.terms.term import Requirement, Term
from dynops._repairs.terms.vocabulary import least, most, rank

Needs = tuple[Requirement, ...]


def needs(*terms: Term, why: str, **options: Any) -> Needs:
    return tuple(Requirement(term, why, **options) for term in terms)


def laid_out(name: str, axes: str) -> Needs:
    """`axes` names them, with commas between."""
    return needs(rank(name) == len(axes.split(",")), why=f"Its axes are [{axes}].")


def between(term: Term, low: Any, high: Any, why: str) -> Needs:
    """Both ends are allowed."""
    return needs((least(term) >= low) & (most(term) <= high), why=why)


class Assertions:
    """Whatever passes through `after` waits for all the checks that were made before."""

    def __init__(self, op: str) -> None:
        self.op = op
        self._pending: list[tf.Operation] = []

    def require(self, condition: tf.Tensor, message: str, *found: tf.Tensor) -> None:
        data = [f"{self.op}: {message}".replace("'", "`"), *found]  # Assert would put a backslash before each quote
        self._pending.append(tf.raw_ops.Assert(condition=condition, data=data, summarize=8))

    def require_none(self, fault: tf.Tensor) -> None:
        """`fault` is a message, or empty."""
        data = [tf.strings.join([f"{self.op}: ", fault])]
        self._pending.append(tf.raw_ops.Assert(condition=tf.equal(fault, ""), data=data))

    def after(self, *tensors: tf.Tensor) -> Any:
        with tf.control_dependencies(self._pending):
            return [tf.raw_ops.PlaceholderWithDefault(input=tensor, shape=tensor.shape) for tensor in tensors]
