"""What TensorFlow's look-up of gradients gives under `install`, and what its tapes are told."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from dynops._core import _cache
from dynops._core.check import node as nodes
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import registry
from dynops._core.schema.spec import Spec
from dynops._repairs import evidence, gradient_states, rules, traces
from dynops._repairs.gradients import Backward, needs_own_record, serves_programs
from dynops._repairs.rules import Gradient

_by_lookup: _cache.Cache[bool] = _cache.Cache()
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


def _has_gradient_that(op: str, holds: Callable[[Spec, Gradient], bool]) -> bool:
    """A fallback that serves as the gradient always counts."""
    if not may_be_ours(op) or (spec := registry.find(op)) is None:
        return False
    recorded = rules.of(op).gradients
    return not recorded or any(holds(spec, gradient) for gradient in recorded)


def may_need_own_record(op: str) -> bool:
    return _has_gradient_that(op, needs_own_record)


def looked_up(op: str) -> Callable[..., Any] | None:
    """The op's gradient function, or None if the registry is to answer."""
    if not may_be_ours(op) or gradient_states.is_the_programs(op):
        return None
    return functools.partial(evidence.as_gradient, _gradient, gradient_states.function(op))


def _gradient(theirs: Callable[..., Any], operation: Any, *upstream: Any) -> Any:
    op = tf.compat.as_str(operation.type)
    if not isinstance(operation, tf.Operation):
        backward = _of_tape(op, operation.attrs or ())
    elif _has_gradient_that(op, serves_programs):
        backward = traces.backward_of(nodes.stored(registry.get(op), operation.node_def), is_program=True)
    else:
        backward = None
    return backward.in_place_of(theirs, operation, *upstream) if backward else theirs(operation, *upstream)


def _of_tape(op: str, attrs: Sequence[Any]) -> Backward | None:
    """For a call that a tape has recorded under the op's own name, and so holds only some tensors of."""
    if not _serves_plain_tapes(op):
        return None
    key = op, *attrs  # those of these ops are all dtypes, flags and strings
    try:
        return _backwards[key]
    except KeyError:
        with _cache.deciding():
            return _backwards.keep(key, backward_of(op, attrs))


def _serves_plain_tapes(op: str) -> bool:
    known = _by_lookup.get(op)
    if known is None:
        with _cache.deciding():
            known = _by_lookup.keep(op, _has_gradient_that(op, serves_programs) and not may_need_own_record(op))
    return known


@_cache.deciding()
def backward_of(op: str, attrs: Sequence[Any]) -> Backward | None:
    """For a call on a tape. Forward mode traces once for each Backward, so it is kept."""
    spec = registry.get(op)
    node = nodes.as_it_ran(spec, attrs)
    key = spec, tuple(node.attrs.values())
    try:
        return _backwards[key]
    except KeyError:
        return _backwards.keep(key, traces.backward_of(node, is_program=True), attr_values.weight(node.attrs))
