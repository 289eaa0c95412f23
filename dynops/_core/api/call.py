"""The one function behind every call, of a builder or of raw_ops, eager or in a graph.

The first call that looks a certain way is checked in full, and what was decided is cached for the later ones.

`call` leaves all that it can to helpers that return before the runtime is entered, since each of its bytecodes costs
several times what it would in a tight loop.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
import wrapt

from dynops._core import _cache, _frames
from dynops._core._tf import call_mode
from dynops._core.api import shorthand
from dynops._core.api.builder import Builder
from dynops._core.api.inst import Inst, made
from dynops._core.check import plan
from dynops._core.check.binding import pick
from dynops._core.dispatch import dispatchers, eager
from dynops._core.dispatch.cached import CachedCall, Place, Values, finder
from dynops._core.dispatch.configured import Arguments, ConfiguredOp
from dynops._core.schema import availability
from dynops._core.schema.spec import Attr

# A plain eager call needs none of these.
_graph = wrapt.lazy_import("dynops._core.dispatch.graph")
_pending = wrapt.lazy_import("dynops._core.api.pending")
_scope = wrapt.lazy_import("dynops._core.api.scope")

_AS_INST = object()  # the first key of a call that returns an Inst


def new_method(inst_class: type[Inst] | None) -> Callable[..., Any]:
    """Returns a method that checks a call, then runs it or adds it to a graph.

    The method returns the outputs, or an `inst_class`. A raw_ops function is this method too, bound to a builder.
    """

    def call(self: Builder, /, *args: Any, **kwargs: Any) -> Any:
        values: Values = kwargs
        cached: Any = self._calls
        try:
            if inst_class is not None:
                cached = cached[_AS_INST]
            if args:
                values = args + tuple(kwargs.values()) if kwargs else args
                for value in args:
                    cached = cached[type(value)]
            for keyword in kwargs:
                cached = cached[keyword][type(kwargs[keyword])]
            cached = cached[call_mode()]
            if cached.spell_out is not None:
                values = cached.spell_out(values)
            if cached.find is not None:
                cached = cached.find(cached.calls, values)
        except (KeyError, TypeError):  # a list within a list of ints has no hash
            cached = None
        try:
            if cached is None:
                cached, values = _decide(self, args, kwargs, inst_class)
            arguments = None
            try:
                arguments = cached.arguments(values)
                result = cached.execute(*arguments)
            except Exception as failure:
                if cached.spell_out is not None:
                    args, kwargs = values, {}
                if inst_class is not None or not eager.was_declined(failure, self._configured, args, kwargs, cached):
                    eager.reword(failure, self._configured, args, kwargs, cached, arguments)
                    raise
            else:
                wrap = cached.wrap
                return result if wrap is None else wrap(result)
            return call_as_inst(self, *args, **kwargs)._result  # which reads and converts every value
        except tf.errors.OpError as failure:
            _frames.hide_ours(failure)
            raise

    return call


_call, call_as_inst = new_method(None), new_method(Inst)


def _keys(args: tuple[Any, ...], kwargs: dict[str, Any], inst_class: type[Inst] | None) -> list[Any]:
    """The keys that `call` follows through the builder's cache."""
    keys: list[Any] = [_AS_INST] if inst_class else []
    keys += map(type, args)
    for keyword, value in kwargs.items():
        keys += keyword, type(value)
    return [*keys, call_mode()]


def _once(function: Callable[..., Any], *arguments: Any) -> tuple[CachedCall, Values]:
    """Hands one call on to a function, and caches nothing."""
    return CachedCall(tuple, function), arguments


@_cache.deciding()
def _decide(
    builder: Builder, args: tuple[Any, ...], kwargs: dict[str, Any], inst_class: type[Inst] | None
) -> tuple[CachedCall, Values]:
    """Checks a call in full. One that needs more than a plan, such as a scope, is prepared and then made again."""
    configured, keys = builder._configured, _keys(args, kwargs, inst_class)
    values: Values = (*args, *kwargs.values()) if args else kwargs
    name = kwargs.get("name")
    again = new_method(inst_class) if inst_class else _call

    if builder._controls or kwargs.get("scope") is not None:
        return _once(_scope.call_within, again, builder, args, kwargs)
    short = shorthand.of(configured, args, kwargs, _places(values))
    if short:
        values = short.spell_out(values)
        # In a graph, spelling out may add nodes, so it must not be done again when the look-up fails.
        if name is not None or not tf.executing_eagerly():
            return _once(functools.partial(again, builder, name=name), *values)
        args, kwargs = values, {}

    given = configured.sorted(args, kwargs, short.parts if short else ())
    if configured.is_pending:
        return _once(_pending.call, again, builder, given, name)
    if dispatchers.may_take(configured.spec, given.signature, given.inputs):
        is_refused = bool(inst_class) or not configured.style.delegates
        return _once(dispatchers.delegate, configured.spec, given.attrs, given.inputs, name, is_refused)
    if tf.executing_eagerly():
        availability.refuse_graph_only(configured.spec)
        if unstacked := shorthand.unstacked(configured, given):
            keywords = dict(zip(kwargs, unstacked[len(args) :]))
            return _once(functools.partial(again, builder, **keywords), *unstacked[: len(args)])

    places = _places(values)
    name_at = None if name is None else places[len(args) + list(kwargs).index("name")]
    return _checked(configured, given, keys, places, name_at, inst_class, short), values


def _places(values: Values) -> Sequence[Place]:
    return list(values) if isinstance(values, dict) else range(len(values))


def _checked(
    configured: ConfiguredOp,
    given: Arguments,
    keys: list[Any],
    places: Sequence[Place],
    name_at: Place | None,
    inst_class: type[Inst] | None,
    short: shorthand.ShortCall | None,
) -> CachedCall:
    """Makes the plan of a call that is spelt out, and caches how to carry it out."""
    is_eager = tf.executing_eagerly()
    checked = plan.make(configured.spec, given.attrs, given.signature, given.inputs, configured.style, not is_eager)
    make_inst = functools.partial(made, inst_class, checked) if inst_class else None
    inputs_at = pick(places, given.positions)
    repair = eager.repair_of(checked, configured) if is_eager else None
    read_all = configured.reads_all
    # A graph's node and an Inst hold every attr and dtype, so their calls read all of them.
    unread = eager.unread(configured, given) if is_eager and not inst_class else set()
    if is_eager:
        attrs_at = {p.name: at for p, at in zip(given.parameters, places) if type(p) is Attr and p.name in unread}
        cached = eager.cached_call(checked, repair, eager.Places(inputs_at, name_at, attrs_at), unread, make_inst)
    else:
        cached = _graph.cached_call(checked, inputs_at, name_at, make_inst)
    finding, further_keys = finder(given, places, unread)
    if short:
        cached.spell_out = finding.spell_out = short.spell_out
    with _cache.lock:
        if given.can_be_kept and configured.reads_all == read_all:  # or another thread has changed how calls are found
            configured.calls.keep(keys, cached, checked.weight, finding, further_keys)
    return cached
