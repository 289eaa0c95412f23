"""What a plan goes through in either mode: its kernel or a stand-in, and the checks on shapes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from dynops import _crashes, _fallbacks, _kernels, _rules, _shapes
from dynops._binding import pick
from dynops._cache import Trie
from dynops._plan import Plan
from dynops._rules import Shape

Body = Callable[[Plan, list[tf.Tensor]], list[tf.Tensor]]


class StandIn(NamedTuple):
    """A function from flat inputs to flat outputs, to be called instead of the kernel."""

    body: Body
    needed: Callable[[Sequence[Any]], bool] | None  # asked of each call's flat inputs; None for always


def stand_in(plan: Plan) -> StandIn | None:
    """The registry of kernels is asked only about ops that have a fallback."""
    name = plan.spec.name
    if fallback := _fallbacks.lookup(name):
        kernels = _kernels.on(_kernels.of(name), _kernels.local_devices())
        if plan.spec.removal is not None or not _kernels.accepts(kernels, plan.attrs):
            return StandIn(fallback, None)
    _kernels.refuse_removed(plan.spec)
    detour = _crashes.DETOURS.get(name)
    return StandIn(detour.body, detour.needed) if detour and detour.at_risk(plan) else None


class Guard(NamedTuple):
    """The checks that need shapes. Most ops have none."""

    positions: Sequence[int]  # of the flat inputs whose shapes matter
    check: Callable[[Sequence[Shape]], None]

    def for_tensors(self, shape: Callable[[Any], Shape], key: Callable[[Any], Any]) -> Callable[[list[Any]], None]:
        """The check as a function of the flat inputs, which does its work once for each combination of their keys."""
        positions, passed = self.positions, Trie()

        def check(inputs: list[Any]) -> None:
            level = passed.root
            try:
                for index in positions:
                    level = level[key(inputs[index])]
                return
            except KeyError:
                tensors = pick(inputs, positions)
            self.check(list(map(shape, tensors)))
            passed.keep([(found, None) for found in map(key, tensors)], True)

        return check


def guard(plan: Plan, eager: bool) -> Guard | None:
    spec = plan.spec
    if plan.sizes:
        positions: list[Any] = [plan.inputs[size.position] for size in plan.sizes]
        return Guard(positions, lambda shapes: _rules.check_sizes(spec, plan.sizes, shapes))
    own_check = _crashes.SHAPE_CHECKS.get(spec.name)
    shape_function = eager and spec.name in _crashes.SHAPE_CHECKED  # a graph runs it anyway

    def check(shapes: Sequence[Shape]) -> None:
        if own_check:
            own_check(plan, shapes)
        if shape_function:
            _shapes.infer(plan, shapes)

    return Guard(range(len(plan.tokens)), check) if own_check or shape_function else None
