"""Carrying out a choice eagerly. Each executor takes the runtime's arguments, and hands them to the next."""

import functools
from collections.abc import Callable, Sequence, Set
from typing import Any

import tensorflow as tf

from dynops._core import _tf
from dynops._core._tf import Context, EagerTensor, nothing_records
from dynops._core.check.plan import Plan
from dynops._core.dispatch import convert, results
from dynops._core.schema.records import Cause
from dynops._core.schema.spec import flatten, group
from dynops._repairs import bodies, corrections, stand_ins
from dynops._repairs.gradients import Backward
from dynops._repairs.remembering import remembering
from dynops._repairs.requirements import BoundRequirements
from dynops._repairs.verdict import Choice

Executor = Callable[..., Any]
_BODIES = 16  # for one cached call, which has another only for each number of groups


def terms(chosen: Choice) -> list[Any]:
    """What is asked of each call's inputs."""
    return chosen.terms + (chosen.corrections.terms if chosen.corrections else [])


def executor(plan: Plan, chosen: Choice, execute: Executor, unconverted: Set[int], records_gradient: bool) -> Executor:
    """`execute` runs the kernel. The flat inputs in `unconverted` may still be variables or Python numbers."""
    if chosen.backward and records_gradient:
        execute = _recording(plan, chosen.backward, execute)
    if chosen.corrections:
        execute = _correcting(plan, chosen.corrections, execute, unconverted)
    if not (chosen.stand_in or chosen.is_conditional):
        return execute
    stand_in_for = remembering(plan, chosen.terms, lambda facts: chosen.stand_in_for(facts) or False, unconverted)
    run = functools.lru_cache(_BODIES)(functools.partial(bodies.executor, plan))
    required = BoundRequirements(plan, chosen.required)
    check = remembering(plan, [each.term for each in required.remaining], required.check, unconverted)

    def execute_chosen(context: Context, op: str, name: str | None, *arguments: Any) -> Any:
        if stand_in := stand_in_for(arguments):
            check(arguments)
            for cause in stand_in.causes if plan.rules.is_program else ():
                stand_ins.report(op, cause)
            return run(stand_in.body)(_tensors(plan, arguments), name)
        return execute(context, op, name, *arguments)

    return execute_chosen


def in_a_function(plan: Plan) -> Executor:
    """For a kernel that runs eagerly only inside one."""
    run = bodies.executor(plan, bodies.native)
    return lambda context, op, name, *arguments: run(_tensors(plan, arguments), name)


def _tensors(plan: Plan, arguments: Sequence[Any]) -> list[tf.Tensor]:
    flat = enumerate(flatten(plan.spec.inputs, arguments))
    return [value if type(value) is EagerTensor else convert.general(plan, index, value) for index, value in flat]


def _recording(plan: Plan, backward: Backward, execute: Executor) -> Executor:
    def execute_and_record(context: Context, op: str, name: str | None, *arguments: Any) -> Any:
        if nothing_records():
            return execute(context, op, name, *arguments)
        inputs = _tensors(plan, arguments)
        if backward.on_eager_tapes and any(_tf.is_watched(inputs[index]) for index in backward.sources):
            if plan.rules.is_program:
                stand_ins.report(op, Cause("It has no gradient under an eager tape.", fails=True))
            return results.as_runtime(plan, backward.on_eager_tapes(plan, inputs))
        with _tf.stop_recording():
            result = execute(context, op, name, *group(plan.inputs, inputs), *arguments[len(plan.inputs) :])
        backward.record(inputs, results.as_flat(plan, result))
        return result

    return execute_and_record


def _correcting(plan: Plan, possible: corrections.Corrections, execute: Executor, unconverted: Set[int]) -> Executor:
    needed_for = remembering(plan, possible.terms, possible.needed, unconverted)

    def execute_and_correct(context: Context, op: str, name: str | None, *arguments: Any) -> Any:
        result = execute(context, op, name, *arguments)
        if not (needed := needed_for(arguments)):
            return result
        if plan.rules.is_program:
            corrections.report(op, needed)
        outputs = corrections.applied(needed, plan, _tensors(plan, arguments), results.as_flat(plan, result))
        return results.as_runtime(plan, outputs)

    return execute_and_correct
