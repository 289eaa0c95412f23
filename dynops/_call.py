"""The one path of every call: key its arguments, find the step for that key, convert, dispatch, regroup.

The function that `entry` returns is the hot path. It is long because each layer of calls costs a few
percent of a small op. Whatever can be decided once for a key is decided on a miss, in `_miss`.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from dynops import _attrs, _dtypes, _foreign, _kernels, _plan, _text, _tf, _values
from dynops._binding import pick
from dynops._builder import Builder
from dynops._cache import NOTE, VALUE
from dynops._dispatch import eager, graph, layout
from dynops._errors import ArityError, CheckError
from dynops._inst import Inst, check_controls
from dynops._scope import Scope
from dynops._site import Site
from dynops._tf import EagerTensor, NotOkStatusException, bare_execute, context, datatype_enum, nothing_records
from dynops._values import Signature

_new = object.__new__


def entry(inst_class: type[Inst] | None) -> Callable[..., Any]:
    """A new method that checks a call, then runs it or adds it to a graph.

    It returns the outputs, or an `inst_class`. A raw_ops function is this method too, bound to a builder.
    """

    def call(self: Builder, /, *args: Any, scope: Scope | None = None, name: str | None = None, **kwargs: Any) -> Any:
        if scope is not None or self._controls:
            return _call_within(self, args, kwargs, name, scope, call)
        ctx = context._context or context.context()
        state = ctx._thread_local_data
        is_eager = state.is_eager

        # Each argument leads one level down. An eager tensor's token is its dtype; for any other value,
        # the level has a note of the function that gives one.
        level = (self._site.eager_steps if is_eager else self._site.graph_steps).root
        inputs = [*args]
        try:
            for value in args:
                level = level[datatype_enum(value) if type(value) is EagerTensor else level[NOTE](value)]
            if kwargs:
                for keyword in kwargs:
                    value, level = kwargs[keyword], level[keyword]
                    level = level[datatype_enum(value) if type(value) is EagerTensor else level[NOTE](value)]
                    inputs.append(value)
            step = level[VALUE]
        except KeyError:
            step = None
        if step is None:
            step, inputs = _miss(self._site, args, kwargs, name, is_eager, inst_class is not None)
            if step is None:
                return inputs
        if step.gather is not None:
            inputs = step.gather(inputs)

        if is_eager:
            node = None
            device = state.device_name
            if step.to_tensors:
                # An Inst outlives the call, so it needs the values of variables, not the variables.
                for index, convert in step.conversions if inst_class is None else step.to_tensors:
                    inputs[index] = convert(inputs[index], device)
            if step.guard is not None:
                step.guard(inputs)
            try:
                if step.is_bare and nothing_records() and not state.op_callbacks and (handle := ctx._context_handle):
                    outputs = bare_execute(handle, device, step.op, inputs, step.bare_attrs, step.output_count)
                else:
                    outputs = eager.run(step, ctx, inputs, name)
            except (NotOkStatusException, tf.errors.OpError) as failure:
                raise eager.reworded(step, failure, name) from None
            result = step.regroup(outputs)
        else:
            node, result = graph.add(step, inputs, name)
        if inst_class is None:
            return result

        inst = _new(inst_class)
        inst._plan, inst._result, inst._op = step.plan, result, node
        inst._inputs, inst._name = inputs, name
        return inst

    return call


def _miss(
    site: Site, args: tuple[Any, ...], kwargs: dict[str, Any], name: str | None, is_eager: bool, as_inst: bool
) -> tuple[Any, Any]:
    """Checks a call. Returns its step and the values to give it, or None and the result of tf.raw_ops."""
    spec = site.spec
    form = site.binder.form(len(args), kwargs)
    values = [*args, *kwargs.values()]
    attrs = site.merged(form.attr_names, pick(values, form.attrs))
    tokens = [tokenise(value) for tokenise, value in zip(form.tokenisers, values)]
    inputs, signature = pick(values, form.inputs), tuple(pick(tokens, form.inputs))
    if _foreign.is_foreign(spec, signature):
        return None, _foreign.delegate(spec, attrs, inputs, name, as_inst)

    keyed = _attrs.UNKEYED not in tokens
    positions: Sequence[int] = form.inputs
    if is_eager:
        _kernels.refuse_graph_only(spec)
        if not site.strict and (unstacked := _unstacked(site, inputs, signature)):
            values, signature = unstacked
            positions, keyed = range(len(values)), False
    plan = _plan.make(spec, attrs, signature, pick(values, positions), site.strict, graph=not is_eager)
    step = (eager.Step if is_eager else graph.Step)(plan, site.strict, layout.gatherer(spec, positions, len(values)))
    if keyed:
        path: list[tuple[Any, Any]] = list(zip(tokens[: len(args)], form.tokenisers))
        for position, keyword in enumerate(kwargs, len(args)):
            path += [(keyword, None), (tokens[position], form.tokenisers[position])]
        (site.eager_steps if is_eager else site.graph_steps).keep(path, step, plan.weight)
    return step, values


def _unstacked(site: Site, inputs: list[Any], signature: Signature) -> tuple[list[Any], Signature] | None:
    """The inputs with each tensor that stands for a list split up, where tf.raw_ops would do that."""
    stacked = [i for i, arg in enumerate(site.spec.inputs) if arg.is_list and not isinstance(signature[i], tuple)]
    inputs, tokens = list(inputs), list(signature)
    for position in stacked:
        value = inputs[position]
        is_array = isinstance(value, EagerTensor | _tf.ResourceVariable | np.ndarray) and len(value.shape) > 0
        if not (is_array or isinstance(value, range | tf.TensorShape)):
            return None
        inputs[position] = list(value)
        tokens[position] = _values.list_token(inputs[position])
    return (inputs, tuple(tokens)) if stacked and _dtypes.takes_fast_path(_values.leaves(tuple(tokens))) else None


def _call_within(
    builder: Builder,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    name: str | None,
    scope: Scope | None,
    again: Callable[..., Any],
) -> Any:
    """Makes a Scope and the builder's control inputs the ambient state, then calls again without them."""
    op, controls = builder._site.spec.name, builder._controls
    if not builder._site.strict:
        raise ArityError(f"{op} has no argument 'scope' in raw_ops. Builders take one.")
    with contextlib.ExitStack() as stack:
        if isinstance(scope, Scope):
            scope_name = scope._enter(stack, op)
            name = name or scope_name
        elif scope is not None:
            raise CheckError(f"{op}: 'scope' must be a dynops.Scope, not {_text.brief(scope)}.")
        elif tf.executing_eagerly():
            raise CheckError(
                f"{op}: the control input {_text.brief(controls[0].name)} belongs to a graph, but this call "
                "is eager. Pass scope=dynops.Scope(graph)."
            )
        default = _tf.get_default_graph()
        if not default.building_function:  # which captures the tensors of outer graphs
            for parameter, value in (*zip(builder._site.binder.parameters, args), *kwargs.items()):
                if any(other is not default for other in graph.graphs_of(value)):
                    keyword = getattr(parameter, "keyword", parameter)
                    raise CheckError(f"{op}: '{keyword}' is from another graph than the one that this call builds in.")
        if controls:
            check_controls(op, controls, default)
            stack.enter_context(default.control_dependencies(controls))
            builder = builder._derive(builder._site, ())
        return again(builder, *args, name=name, **kwargs)
