"""Running a checked call eagerly.

Most dtypes and float attrs are not read before a call. They go to the runtime as they came, and it refuses a wrong one
before any kernel runs. `reword` then finds the words that a full check would have had.

Calls that a tape records are cached apart from the others, so what is decided here may depend on that.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from dynops._core import _tf
from dynops._core._tf import EagerTensor, ResourceVariable, execution, nothing_records, without_callbacks
from dynops._core.check import tokens
from dynops._core.check.binding import taker
from dynops._core.check.plan import Plan
from dynops._core.dispatch import borrow, convert, failures, ownership, results
from dynops._core.dispatch.cached import CachedCall, Place, Values
from dynops._core.dispatch.configured import Arguments, ConfiguredOp
from dynops._core.hook import EagerRepair
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import availability, records
from dynops._core.schema.spec import Arg, Spec, flatten

_REFUSALS = (_tf.NotOkStatusException, tf.errors.OpError, *tokens.CONVERSION_FAILURES)
_RESOURCE = tf.resource.as_datatype_enum


class Places(NamedTuple):
    """Where things are among a call's values."""

    inputs: Sequence[Place]
    name: Place | None
    unread_attrs: Mapping[str, Place]


def repair_of(plan: Plan, configured: ConfiguredOp) -> EagerRepair | None:
    """Once a plan has needed something in the kernel's place, no dtype is left to the runtime any more."""
    repair = records.of(plan.spec.name).repairs.for_eager(plan)
    if repair is None:
        availability.refuse_unusable(plan.spec)
    elif repair.replaces_kernel and not configured.reads_all:
        configured.start_reading_all()
    return repair


def unread(configured: ConfiguredOp, given: Arguments) -> set[str]:
    """The inputs whose dtypes, and the attrs whose values, are left to the runtime to judge.

    This depends only on the call's keywords and Python types, since all calls that have those share it.
    """
    spec, record = configured.spec, records.of(configured.spec.name)
    kinds = {parameter.name: kind for parameter, kind in zip(given.parameters, given.kinds) if parameter}
    if configured.reads_all or _must_read_all(spec, kinds):
        return set()
    needed = set(record.repairs.names_read(spec)).union(*(relation.names for relation in record.checks.relations))

    inputs = (arg for arg in spec.inputs if arg.dtype_attr not in needed and arg.dtype_attr not in configured.attrs)
    found = {arg.name for arg in inputs if _needs_no_conversion(spec, arg, kinds, arg.name in needed)}
    # No OpDef limits the value of a float. The runtime lets some wrong values of other attrs through.
    floats = (attr for attr in spec.attrs.values() if attr.kind == "float" and attr.name not in needed)
    return found | {a.name for a in floats if kinds.get(a.name) in ((list, tuple) if a.is_list else (float,))}


def _must_read_all(spec: Spec, kinds: Mapping[str, type]) -> bool:
    """Whether the dtypes decide if the kernel does anything, or if an array is borrowed, or must fit a variable's."""
    if records.of(spec.name).running.has_noop_kernels or spec.holds_objects:
        return True
    return np.ndarray in kinds.values() or any(
        arg.dtype == _RESOURCE and kinds[arg.name] is not EagerTensor for arg in spec.inputs
    )


def _needs_no_conversion(spec: Spec, arg: Arg, kinds: Mapping[str, type], is_checked: bool) -> bool:
    """Whether the runtime takes an input as it is, and so all the inputs that share its dtype."""
    sharing = [kinds[other.name] for other in spec.inputs if arg.dtype_attr and other.dtype_attr == arg.dtype_attr]
    if arg.is_list:  # it may hold anything
        return len(sharing) <= 1 and kinds[arg.name] in (list, tuple)
    # The runtime gives a Python float the tensors' dtype, and declines if that holds no floats.
    if len(set(sharing)) > 1 and set(sharing) != {EagerTensor, float}:
        return False
    return kinds[arg.name] is EagerTensor or (kinds[arg.name] is ResourceVariable and not is_checked)


def cached_call(
    plan: Plan, repair: EagerRepair | None, places: Places, unread: Set[str], make_inst: Callable[..., Any] | None
) -> CachedCall:
    """Decides how to run the calls with this plan. With `make_inst`, they return an Inst."""
    is_replaced = repair is not None and repair.replaces_kernel
    if not is_replaced:
        availability.refuse_noop(plan.spec, plan.attrs)

    # The runtime reads variables and converts numbers faster than we do, and can borrow an array. But what replaces a
    # kernel takes only tensors, and an Inst outlives the call.
    borrowed: set[int] = set()
    unconverted: set[int] = set()
    if not (make_inst or is_replaced):
        checked = repair.reads if repair else {}
        if repair is None or repair.only_checks:
            borrowed = borrow.arrays(plan, checked, unread)
        unconverted = convert.left_to_the_runtime(plan, checked) | borrowed
    prepare = convert.preparer(plan, set(range(len(plan.tokens))) - unconverted, keeps=bool(make_inst))

    execute = borrow.executor(plan, borrowed) if borrowed else _tf.fast_path_execute
    if repair:
        execute = repair.executor(execute, unconverted)
    execute = ownership.executor(plan, execute)
    wrap = results.wrapper(plan)
    if make_inst:
        execute, wrap = _returning_inst(execute, wrap, make_inst), None
    cached = CachedCall(_runtime_arguments(plan, places, prepare), execute, wrap)
    cached.plan, cached.is_exact = plan, not unread
    return cached


def _returning_inst(
    execute: Callable[..., Any], wrap: Callable[[Any], Any] | None, make_inst: Callable[..., Any]
) -> Callable[..., Any]:
    def execute_as_inst(*arguments: Any) -> Any:
        result = execute(*arguments)
        return make_inst(wrap(result) if wrap else result, None, arguments[3:], arguments[2])

    return execute_as_inst


def _runtime_arguments(
    plan: Plan, places: Places, prepare: Callable[..., Any] | None
) -> Callable[[Values], tuple[Any, ...]]:
    """Returns what turns a call's values into the runtime's arguments: context, op, name, inputs and attrs."""
    context, op = _tf.context.context(), plan.spec.name
    context.ensure_initialized()
    inputs_at, name, unread_attrs = places
    attrs, few_attrs = _attrs_to_pass(plan, unread_attrs)
    take = taker(inputs_at)
    head = (context, op, None)
    only = inputs_at[0] if len(inputs_at) == 1 else None

    def passed_on(values: Values) -> tuple[Any, ...]:
        if only is None:
            return head + take(values) + attrs
        return (context, op, None, values[only]) + attrs  # noqa: RUF005  (this spares the call of `take`)

    def arguments(values: Values) -> tuple[Any, ...]:
        inputs = take(values)
        if prepare is not None:
            inputs = prepare(inputs, context)
        if unread_attrs:
            for attr in unread_attrs:
                inputs += attr, values[unread_attrs[attr]]
        first = head if name is None else (context, op, values[name])
        if few_attrs is not None and execution.execute is without_callbacks:
            return first + inputs + few_attrs
        return first + inputs + attrs

    has_work = prepare or unread_attrs or few_attrs is not None or name is not None
    return arguments if has_work else passed_on


def _attrs_to_pass(plan: Plan, unread_attrs: Iterable[str]) -> tuple[tuple[Any, ...], tuple[Any, ...] | None]:
    """Returns the attrs as the runtime takes them; and the same without defaults, if to drop those is safe and pays.

    They are those that tf.raw_ops would pass, so that the two share their kernels, and with them the state of seeded
    random ops. The runtime infers the others, but no dtype from an empty list.
    """
    spec = plan.spec
    known = {arg.type_attr for arg, _ in plan.places}.union(unread_attrs)
    names = [name for name, a in spec.attrs.items() if name not in known and (a.type == "type" or not a.inferred)]
    may_drop = nothing_records() and not (spec.is_stateful or "seed" in spec.attrs)
    essential = [name for name in names if plan.is_essential(name)] if may_drop else names
    # Each call must then ask whether an op callback wants the defaults, which costs as much as to pass one.
    few = attr_values.flat_for_eager(spec, plan.attrs, essential) if len(names) - len(essential) > 1 else None
    return attr_values.flat_for_eager(spec, plan.attrs, names), few


def was_declined(failure: Exception, configured: ConfiguredOp, args: Any, kwargs: Any, cached: CachedCall) -> bool:
    """Whether the runtime ran nothing, and the call will work once all its values are read and converted.

    It declines an int in a list of floats, and finds no kernel for a dtype that was left to it.
    """
    if type(failure) is _tf.FallbackException:
        return True
    if cached.is_exact or not failures.is_unplaced(failure):
        return False
    try:
        repair = repair_of(configured.exact_plan(args, kwargs), configured)
    except tf.errors.OpError:
        return False
    return repair is not None and repair.replaces_kernel


def reword(
    failure: Exception, configured: ConfiguredOp, args: Any, kwargs: dict[str, Any], cached: CachedCall, sent: Any
) -> None:
    """Raises a failed call's error in our words, and runs nothing again. Returns if the error is fine as it is.

    `sent` is the tuple of the runtime's arguments, if the call got that far.
    """
    was_sent = type(sent) is tuple
    if cached.plan is None or (was_sent and not isinstance(failure, _REFUSALS)):
        return
    try:
        plan = cached.plan if cached.is_exact else configured.exact_plan(args, kwargs)
        if was_sent and not isinstance(failure, tf.errors.OpError):  # such a one is worded, or an op callback's
            flat = flatten(plan.spec.inputs, sent[3:])
            if isinstance(failure, _tf.NotOkStatusException):
                raise failures.of_kernel(plan, failure, flat, kwargs.get("name"))
            convert.check_numbers(plan, flat)
    except tf.errors.OpError as error:
        raise error from None
