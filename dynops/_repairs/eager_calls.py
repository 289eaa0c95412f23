"""Carrying out the verdicts on eager calls. Each executor takes the runtime's arguments."""

import dataclasses
import functools
from collections.abc import Callable, Sequence, Set
from typing import Any

import tensorflow as tf

from dynops._core import _tf
from dynops._core._tf import Context, nothing_records
from dynops._core.check.plan import Plan
from dynops._core.dispatch import convert, results
from dynops._core.hook import Executor
from dynops._core.schema.spec import flatten, group
from dynops._repairs import chains, log, remembering, traces
from dynops._repairs.chains import Chain
from dynops._repairs.gradients import Backward
from dynops._repairs.requirements import NOTHING_KNOWN
from dynops._repairs.rules import Cause, Rule, Site
from dynops._repairs.terms import bound
from dynops._repairs.terms.bound import Facts
from dynops._repairs.terms.term import VALUES
from dynops._repairs.verdict import Judge, Verdict

TensorsOf = Callable[[Sequence[Any], Context], list[tf.Tensor]]
"""Gives the flat inputs among an executor's arguments, with those converted that were left to the runtime."""

_CHAINS = 16  # for one plan, which has another only for each number of groups


class EagerCall:
    """For the calls with one plan. `hook.EagerRepair` explains its members."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._judge = Judge(plan, Site(is_eager=True, is_checked=plan.style.is_checked))
        self._terms = self._judge.terms
        self._traced = functools.lru_cache(_CHAINS)(functools.partial(_traced, plan))
        self.replaces_kernel = self._judge.always_stands_in or plan.spec.has_tensor_attr
        self._backward = None
        if not (nothing_records() or self._judge.always_stands_in):
            self._backward = traces.backward_of(plan, plan.style.is_program)
        if self._backward and not self._backward.needs_own_record:
            self._backward = None
        self.only_checks = not self._judge.has_rules
        read = bound.reads(self._terms)
        self.reads = {index: any(how.reads == VALUES for how in operators) for index, operators in read.items()}

    def executor(self, execute: Executor, unconverted: Set[int]) -> Executor:
        tensors_of = functools.partial(_tensors, self._plan, convert.preparer(self._plan, unconverted))
        if self._plan.spec.has_tensor_attr:  # which the runtime takes only inside a function
            execute = self._standing_in(Chain((), chains.native), (), tensors_of)
        if self._backward:
            execute = _recording(self._plan, self._backward, execute, tensors_of)

        def executor_for(facts: Facts) -> Executor:
            verdict = self._judge.verdict(facts)
            if verdict.stand_in:
                return self._standing_in(Chain(verdict.stand_in), self._told(verdict), tensors_of)
            if verdict.after:
                return self._correcting(verdict.after, self._told(verdict), execute, tensors_of)
            return execute

        if not self._terms:
            return executor_for(NOTHING_KNOWN)
        return remembering.executor(self._plan, self._terms, executor_for, unconverted, self._judge.reads_device)

    def _told(self, verdict: Verdict) -> list[Cause]:
        return log.causes_to_log(verdict) if self._plan.style.is_program else []

    def _standing_in(self, chain: Chain, causes: Sequence[Cause], tensors_of: TensorsOf) -> Executor:
        run: Callable[..., Any] = self._traced(chain)

        def execute_chain(context: Context, op: str, name: str | None, *arguments: Any) -> Any:
            for cause in causes:
                log.report(op, cause)
            return run(tensors_of(arguments, context), name)

        return execute_chain

    def _correcting(
        self, after: tuple[Rule, ...], causes: Sequence[Cause], execute: Executor, tensors_of: TensorsOf
    ) -> Executor:
        plan = self._plan

        def execute_and_correct(context: Context, op: str, name: str | None, *arguments: Any) -> Any:
            outputs = results.as_flat(plan, execute(context, op, name, *arguments))
            for cause in causes:
                log.report(op, cause)
            corrected = chains.after_the_kernel(after, plan, tensors_of(arguments, context), outputs)
            return results.as_runtime(plan, corrected)

        return execute_and_correct


def _traced(plan: Plan, chain: Chain) -> Callable[..., Any]:
    """The verdict on an eager call has checked what the rules require, so their function need not."""
    unchecked = tuple(dataclasses.replace(rule, requires=()) for rule in chain.rules)
    return traces.executor(plan, dataclasses.replace(chain, rules=unchecked))


def _tensors(plan: Plan, prepare: Callable[..., Any] | None, arguments: Sequence[Any], context: Context) -> list[Any]:
    return flatten(plan.spec.inputs, prepare(arguments, context) if prepare else arguments)


def _recording(plan: Plan, backward: Backward, execute: Executor, tensors_of: TensorsOf) -> Executor:
    def execute_and_record(context: Context, op: str, name: str | None, *arguments: Any) -> Any:
        inputs = tensors_of(arguments, context)
        if backward.on_eager_tapes and any(_tf.is_watched(inputs[index]) for index in backward.sources):
            if plan.style.is_program:
                log.report(op, Cause("It has no gradient under an eager tape.", fails=True))
            return results.as_runtime(plan, backward.on_eager_tapes(plan, inputs))
        with _tf.stop_recording():
            result = execute(context, op, name, *group(plan.inputs, inputs), *arguments[len(plan.inputs) :])
        backward.record(inputs, results.as_flat(plan, result))
        return result

    return execute_and_record
