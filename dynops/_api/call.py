"""The one path of every call, of a builder or of raw_ops, eager or in a graph.

A call's *form* is its keywords and the Python types of its values. Once for each form, `_unseen` decides what need
not be looked at: mostly the dtypes of tensors, and so everything for a call of tensors alone. The first call that
looks a certain way is checked in full, and leaves a *step* for all that look the same. What was not looked at goes
to the runtime as it came, which refuses a wrong dtype before any kernel runs. `_reword` then finds the words.

Between two runs of the runtime, a bytecode costs several times what it does in a tight loop, and each local of a frame
that is on the stack meanwhile costs too. So `call` has few, and leaves the rest to helpers that return first.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import tensorflow as tf

from dynops import _cache, _tf
from dynops._api import outline, scope, shorthand
from dynops._api.builder import Builder
from dynops._api.inst import Inst, made
from dynops._check import plan, tokens
from dynops._check.binding import pick, taker
from dynops._check.plan import Plan
from dynops._dispatch import borrow, composite, convert, failures, graph, ownership, results, route, tracing, watch
from dynops._dispatch.site import Arguments, Site
from dynops._schema import attrs as attr_values
from dynops._schema import availability, records
from dynops._schema.spec import Arg, Attr, flatten
from dynops._terms import bound
from dynops._terms.vocabulary import values as values_term
from dynops._tf import EagerTensor, ResourceVariable, eager_context, execution, nothing_records, without_callbacks

Values = Any  # of a call: its keywords, or a tuple of them all if some are positional
Place = int | str  # of one among them

_AS_INST = object()  # begins the forms of calls that return an Inst
_REFUSALS = (_tf.NotOkStatusException, tf.errors.OpError, *tokens.CONVERSION_FAILURES)
_RESOURCE = tf.resource.as_datatype_enum


class _Step:
    """What serves the calls that look the same: each is `wrap(execute(*arguments(values)))`.

    The step of a form whose calls must be told apart has only `look`, which finds theirs.
    """

    __slots__ = ("arguments", "execute", "is_exact", "look", "plan", "steps", "wrap")

    def __init__(self, arguments: Any = None, execute: Any = None, wrap: Any = None, look: Any = None) -> None:
        self.arguments, self.execute, self.wrap, self.look = arguments, execute, wrap, look
        self.steps: dict[Any, Any] = {}
        self.plan: Plan | None = None  # of an eager call
        self.is_exact = True  # if not, the plan has the dtypes and floats of one call, which others need not have


def entry(inst_class: type[Inst] | None) -> Callable[..., Any]:
    """A new method that checks a call, then runs it or adds it to a graph.

    It returns the outputs, or an `inst_class`. A raw_ops function is this method too, bound to a builder.
    """

    def call(self: Builder, /, *args: Any, **kwargs: Any) -> Any:
        values: Values = kwargs
        step: Any = self._steps
        try:
            if inst_class is not None:
                step = step[_AS_INST]
            if args:
                values = args + tuple(kwargs.values()) if kwargs else args
                for it in args:
                    step = step[type(it)]
            for it in kwargs:
                step = step[it][type(kwargs[it])]
            step = step[eager_context()]
            if (it := step.look) is not None:
                step = it(step.steps, values)
        except (KeyError, TypeError):  # a list within a list of ints has no hash
            step = None
        if step is None:
            step, values = _decide(self, args, kwargs, inst_class)

        it = step.arguments  # and then what that gives
        try:
            it = it(values)
            result = step.execute(*it)
        except Exception as failure:
            if type(failure) is _tf.FallbackException and inst_class is None:
                # The runtime declined before it ran anything, as it does for an int in a list of floats.
                return _call_with_all_converted(self, *args, **kwargs)._result
            _reword(failure, self._site, args, kwargs, step, it)
            raise
        return result if (it := step.wrap) is None else it(result)

    return call


_call, _call_with_all_converted = entry(None), entry(Inst)


@_cache.deciding()
def _decide(
    builder: Builder, args: tuple[Any, ...], kwargs: dict[str, Any], inst_class: type[Inst] | None
) -> tuple[_Step, Values]:
    """Checks a call in full, and keeps its step for those that look the same."""
    site, context = builder._site, eager_context()
    values: Values = (*args, *kwargs.values()) if args else kwargs
    places: Sequence[Place] = range(len(values)) if args else list(kwargs)
    named = itertools.chain.from_iterable((keyword, type(value)) for keyword, value in kwargs.items())
    form = [*[_AS_INST] * bool(inst_class), *map(type, args), *named, context]
    name = None if kwargs.get("name") is None else places[len(args) + list(kwargs).index("name")]
    again = entry(inst_class) if inst_class else _call

    def once(function: Callable[..., Any], *arguments: Any) -> tuple[_Step, Values]:
        return _Step(tuple, function), arguments

    if builder._controls or kwargs.get("scope") is not None:
        return once(scope.call_within, again, builder, args, kwargs)
    if spell_out := shorthand.of(site, args, kwargs, places):
        full = functools.partial(again, builder)
        if name is not None:
            return once(functools.partial(full, name=values[name]), *spell_out(values))
        return site.steps.keep(form, _Step(spell_out, full)), values

    given = site.sorted(args, kwargs)
    if outline.is_open(site):
        return once(outline.call, again, builder, given, kwargs.get("name"))
    if composite.is_for_a_dispatcher(site.spec, given.signature, given.inputs):
        return once(composite.delegate, site.spec, given.attrs, given.inputs, kwargs.get("name"), bool(inst_class))
    if context:
        availability.refuse_graph_only(site.spec)
        if unstacked := shorthand.unstacked(site, given):
            keywords = dict(zip(kwargs, unstacked[len(args) :]))
            return once(functools.partial(again, builder, **keywords), *unstacked[: len(args)])
    checked = plan.make(site.spec, given.attrs, given.signature, given.inputs, site.dialect, graph=not context)

    # A graph's node and an Inst hold every attr and dtype, so for them nothing can go unseen.
    unseen = _unseen(site, given) if context and not inst_class else set()
    inputs = pick(places, given.positions)
    if context:
        handed_on = {p.name: at for p, at in zip(given.parameters, places) if type(p) is Attr and p.name in unseen}
        step = _eager_step(checked, context, inputs, name, handed_on, unseen, inst_class)
        step.plan, step.is_exact = checked, not unseen
    else:
        step = _graph_step(checked, taker(inputs), name, inst_class)
    if given.can_be_kept:
        look, seen = _look(given, places, unseen)
        site.steps.keep(form, step, checked.weight, _Step(look=look), seen)
    return step, values


def _unseen(site: Site, given: Arguments) -> set[str]:
    """The attrs, and the inputs' dtypes, that the runtime is left to judge. This must follow from the form alone."""
    spec, record = site.spec, records.of(site.spec.name)
    kinds = {parameter.name: type(value) for parameter, value in zip(given.parameters, given.values) if parameter}
    if (
        record.running.fallback
        or record.running.has_hollow_kernels
        or tracing.holds_objects(spec)
        or np.ndarray in kinds.values()
    ):
        return set()  # which kernel or function is called, and whether an array is borrowed, depends on all of them
    if any(arg.dtype == _RESOURCE and kinds[arg.name] is not EagerTensor for arg in spec.inputs):
        return set()  # the others must have the dtype of the variable, which the runtime does not know
    needed = record.checks.names_read() | (spec.attrs.keys() if record.running.detour else set())
    # What a requirement makes of an input's numbers depends on their dtype.
    numbers_read = record.checks.names_read(values_term)
    needed |= {arg.type_attr or arg.type_list_attr for arg in spec.inputs if arg.name in numbers_read} - {""}

    def is_free(arg: Arg) -> bool:
        # A value that must be converted takes its dtype from those that share it, and a list may hold any.
        # A Python float need not be: the runtime gives it the tensors' dtype, and declines if that holds no floats.
        attr = arg.type_attr or arg.type_list_attr
        sharing = [kinds[a.name] for a in spec.inputs if attr and attr in (a.type_attr, a.type_list_attr)]
        if attr in needed or attr in site.attrs or (len(sharing) > 1 and arg.is_list):
            return False
        if len(set(sharing)) > 1 and set(sharing) != {EagerTensor, float}:
            return False
        if kinds[arg.name] is ResourceVariable:
            return not (arg.is_list or arg.name in needed)
        return kinds[arg.name] in ((list, tuple) if arg.is_list else (EagerTensor,))

    # No OpDef limits the value of a float. Other attrs are cheaper to look at than to pass at their defaults, and
    # the runtime does not refuse all their wrong values.
    floats = (attr for attr in spec.attrs.values() if attr.kind == "float" and attr.name not in needed)
    found = {a.name for a in floats if kinds.get(a.name) in ((list, tuple) if a.is_list else (float,))}
    return found | {arg.name for arg in spec.inputs if is_free(arg)}


def _look(given: Arguments, places: Sequence[Place], unseen: set[str]) -> tuple[Callable[..., Any], list[Any]]:
    """What goes on from a form to the step for a call's values, and the keys by which it does so for this call."""
    plain, reads = [], []
    read: Callable[[Any], Any] | None
    for parameter, value, place in zip(given.parameters, given.values, places):
        if parameter is None:
            continue
        if parameter.name in unseen:
            read = _length if type(parameter) is Arg and parameter.is_list else None
        elif isinstance(parameter, Arg):
            read = tokens.reader(parameter, type(value))
        elif type(value) in attr_values.ATOMS:
            plain.append(place)
            continue
        else:
            read = attr_values.reader(parameter, type(value))
        reads += [(place, read)] if read else []
    take_plain = itemgetter(*plain) if plain else None

    def look(level: Any, values: Values) -> Any:
        if take_plain is not None:
            level = level[take_plain(values)]
        if reads:
            for place, read in reads:
                level = level[read(values[place])]
        return level

    values = dict(zip(places, given.values))
    return look, ([take_plain(values)] if take_plain else []) + [read(values[place]) for place, read in reads]


def _length(items: Sequence[Any]) -> Any:
    for item in items:
        if type(item) is not EagerTensor:
            return tokens.list_token(items)
    return len(items)


def _graph_step(checked: Plan, take: Callable[[Values], Any], name: Place | None, inst_class: Any) -> _Step:
    ready = graph.Step(checked)

    def arguments(values: Values) -> tuple[Any, ...]:
        return ready, take(values), None if name is None else values[name]

    def add(ready: graph.Step, inputs: Any, name: Any) -> Inst:
        op, result = graph.add(ready, inputs, name)
        return made(inst_class, checked, result, op, inputs, name)

    return _Step(arguments, add) if inst_class else _Step(arguments, graph.add, itemgetter(1))


def _eager_step(
    checked: Plan,
    context: Any,
    places: Sequence[Place],
    name: Place | None,
    handed_on: dict[str, Place],
    unseen: set[str],
    inst_class: Any,
) -> _Step:
    """Its arguments are those of the runtime's entry: the context, the op, a name, the inputs, and the attrs."""
    spec, checks, way, as_inst = checked.spec, checked.guard, route.of(checked), bool(inst_class)
    if way is None:
        availability.refuse_hollow(spec, checked.attrs)
    context.ensure_initialized()

    # The runtime gets the attrs that tf.raw_ops would pass, so the two share their kernels, and with them the state
    # of seeded random ops. It infers the others, but no dtype from an empty list.
    known = {arg.type_attr for arg, _ in checked.places}.union(handed_on)
    passed = [n for n, a in spec.attrs.items() if n not in known and (a.type == "type" or not a.inferred)]
    # Where nothing records the call, and the kernel has no state to share, defaults need not be passed.
    spare = [] if spec.is_stateful or "seed" in spec.attrs else [n for n in passed if not checked.is_essential(n)]
    spare = spare if len(spare) > 1 else []  # to ask whether anything records costs as much as one
    attrs, few_attrs = _flat_attrs(checked, passed), _flat_attrs(checked, [n for n in passed if n not in spare])

    body = way.substitute.body if way else tracing.native if tracing.is_needed(spec) else None
    terms = [check.term for check in checks.checks] if checks else []
    watched = bound.reads(terms)
    # An Inst outlives the call, so it needs the values of variables, and copies of arrays.
    left = set() if as_inst or body else convert.left_to_the_runtime(checked, watched)
    lent = set() if as_inst or body else borrow.arrays(checked, watched, unseen)
    prepare = convert.preparer(checked, {*range(len(checked.tokens))} - left - lent, keeps=as_inst)
    check = watch.watcher(checked, terms, checks.check, left | lent) if checks else None
    op, take, only = spec.name, taker(places), places[0] if len(places) == 1 else None
    head = (context, op, None)

    def passed_on(values: Values) -> tuple[Any, ...]:
        return (head + take(values) if only is None else (context, op, None, values[only])) + attrs

    def arguments(values: Values) -> tuple[Any, ...]:
        inputs = take(values)
        if prepare is not None:
            inputs = prepare(inputs, context)
        if check is not None:
            check(inputs)
        if handed_on:
            for attr in handed_on:
                inputs += attr, values[handed_on[attr]]
        first = head if name is None else (context, op, values[name])
        if spare and nothing_records() and execution.execute is without_callbacks:
            return first + inputs + few_attrs
        return first + inputs + attrs

    execute: Any = borrow.executor(checked, lent) if lent else _tf.fast_path_execute
    if body:
        execute = tracing.executor(checked, body, way and way.condition)
    execute = ownership.executor(checked, execute)
    wrap = results.wrapper(checked)

    def execute_as_inst(*given: Any) -> Inst:
        result = execute(*given)
        return made(inst_class, checked, wrap(result) if wrap else result, None, given[3:], given[2])

    if as_inst:
        return _Step(arguments, execute_as_inst)
    return _Step(arguments if prepare or check or handed_on or spare or name is not None else passed_on, execute, wrap)


def _flat_attrs(checked: Plan, names: Iterable[str]) -> tuple[Any, ...]:
    pairs = ((name, attr_values.to_eager(checked.spec.attrs[name], checked.attrs[name])) for name in names)
    return tuple(item for pair in pairs for item in pair)


def _reword(
    failure: Exception, site: Site, args: tuple[Any, ...], kwargs: dict[str, Any], step: _Step, arguments: Any
) -> None:
    """Raises a failed call's error in our words, from its arguments alone. Returns if the failure stands as it is."""
    is_sent = type(arguments) is tuple
    if step.plan is None or (is_sent and not isinstance(failure, _REFUSALS)):
        return
    try:
        checked = step.plan if step.is_exact else site.exact_plan(args, kwargs)
        if is_sent and not isinstance(failure, tf.errors.OpError):  # such a one is worded, or an op callback's
            flat = flatten(site.spec.inputs, arguments[3:])
            if isinstance(failure, _tf.NotOkStatusException):
                raise failures.of_kernel(checked, failure, flat, kwargs.get("name"))
            convert.check_numbers(checked, flat)
    except tf.errors.OpError as error:
        raise error from None
