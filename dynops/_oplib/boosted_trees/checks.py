"""What the fallbacks require of their inputs, as terms, and checks on what only they can know, such as their state.

Each failure is an InvalidArgumentError.
"""

import functools
import operator
from typing import Any

import tensorflow as tf

from dynops._schema.term import Requirement, Term, following
from dynops._schema.terms import dim, least, most, rank, same, shape, size, values

MAX_ELEMENTS = 2**31 - 1  # of a summary, whose positions are int32

Needs = tuple[Requirement, ...]


def needs(*terms: Term, why: str, **options: Any) -> Needs:
    return tuple(Requirement(term, why, **options) for term in terms)


def laid_out(name: str, axes: str) -> Needs:
    """`axes` names them, with commas between."""
    return needs(rank(name) == len(axes.split(",")), why=f"Its axes are [{axes}].")


def alike(name: str) -> Needs:
    return needs(same(shape(name), shape(following(name))), why="All features are worked on as one tensor.")


def as_many(reference: str, *names: str) -> Needs:
    return needs(*(dim(name, 0) == dim(reference, 0) for name in names), why="Their rows belong together.")


def single(*names: str) -> Needs:
    return needs(*(size(name) == 1 for name in names), why="It is one value for the whole call.")


def between(term: Term, low: Any, high: Any, why: str) -> Needs:
    """Both ends are allowed."""
    return needs((least(term) >= low) & (most(term) <= high), why=why)


def fitting(*sizes: Any) -> Needs:
    """The sizes are the dims of a summary."""
    return needs(functools.reduce(operator.mul, sizes) <= MAX_ELEMENTS, why="The positions in a summary are int32.")


PENALTIES = single("l1", "l2", "tree_complexity", "min_node_weight")
FIRST, LAST = values("node_id_range")[0], values("node_id_range")[1]
NODE_RANGE = needs(size("node_id_range") == 2, why="It has the first node's id, and one more than the last one's.")
ROWS = (
    *laid_out("node_ids", "example"),
    *laid_out("gradients", "example, logit"),
    *laid_out("hessians", "example, hessian"),
    *as_many("node_ids", "gradients", "hessians"),
)


def elements(tensor: tf.Tensor, count: int) -> Any:
    # Grappler would take a reshape to [count] as proof of the size, and fold the check of it away.
    return tf.unstack(tf.gather(tf.reshape(tensor, [-1]), tf.range(count)), count)


def scalar(tensor: tf.Tensor) -> tf.Tensor:
    return elements(tensor, 1)[0]


class Checks:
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
