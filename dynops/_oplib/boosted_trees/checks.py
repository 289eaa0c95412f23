"""What several of the fallbacks require of their inputs."""

import functools
import operator
from typing import Any

import tensorflow as tf

from dynops._oplib.entry import fallback_for
from dynops._oplib.needs import Needs, laid_out, needs
from dynops._repairs.terms.term import following
from dynops._repairs.terms.vocabulary import dim, same, shape, size, values

MAX_ELEMENTS = 2**31 - 1  # of a summary, whose positions are int32

tree_fallback = functools.partial(fallback_for, compiles=False)


def alike(name: str) -> Needs:
    return needs(same(shape(name), shape(following(name))), why="All features are worked on as one tensor.")


def as_many(reference: str, *names: str) -> Needs:
    return needs(*(dim(name, 0) == dim(reference, 0) for name in names), why="Their rows belong together.")


def single(*names: str) -> Needs:
    return needs(*(size(name) == 1 for name in names), why="It is one value for the whole call.")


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
