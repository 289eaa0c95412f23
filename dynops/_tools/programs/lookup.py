"""What TensorFlow's look-up of gradients gives under `install`, and what its tapes are told."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from dynops._core import _cache
from dynops._core.check import node as nodes
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import registry
from dynops._repairs import evidence, gradient_states, rules, traces
from dynops._repairs.gradients import Backward, serves_programs

_backwards: _cache.Cache[Backward | None] = _cache.Cache()


def may_be_ours(op: str) -> bool:
    """If and While are not: in a graph they are those of tf.cond and tf.while_loop, which have their gradients."""
    repairs = rules.of(op)
    if any(gradient.on_eager_tapes for gradient in repairs.gradients):
        return False
    return bool(repairs.gradients or (repairs.fallback and repairs.fallback.has_gradient))


@_cache.deciding()
def remembered(answers: _cache.Cache[bool], op: str | bytes) -> bool:
    return answers.keep(op, may_be_ours(tf.compat.as_str(op)))


def may_differ(op: str) -> bool:
    """Whether one of ours may take the place of TensorFlow's. If not, ours are its own formulas."""
    if not may_be_ours(op) or (spec := registry.find(op)) is None:
        return False
    recorded = rules.of(op).gradients
    return not recorded or any(serves_programs(spec, gradient) for gradient in recorded)


def looked_up(op: str) -> Callable[..., Any] | None:
    """The op's gradient function, or None if the registry is to answer."""
    if not may_be_ours(op) or gradient_states.is_the_programs(op):
        return None
    return functools.partial(evidence.as_gradient, _gradient, gradient_states.function(op))


def _gradient(theirs: Callable[..., Any], operation: Any, *upstream: Any) -> Any:
    """A tape comes here only for a call that needs none of ours. Any other it has recorded through its Backward."""
    if isinstance(operation, tf.Operation) and may_differ(operation.type):
        node = nodes.stored(registry.get(operation.type), operation.node_def)
        backward = traces.backward_of(node, is_program=True)
        if backward:
            return backward.in_place_of(theirs, operation, *upstream)
    return theirs(operation, *upstream)


@_cache.deciding()
def backward_of(op: str, attrs: Sequence[Any]) -> Backward | None:
    """For a call that a tape is about to be told of. Forward mode traces once for each Backward, so it is kept."""
    spec = registry.get(op)
    node = nodes.as_it_ran(spec, attrs)
    key = spec, tuple(node.attrs.values())
    try:
        return _backwards[key]
    except KeyError:
        return _backwards.keep(key, traces.backward_of(node, is_program=True), attr_values.weight(node.attrs))
