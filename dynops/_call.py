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
from dynops._dispatch import eager, graph, layout
from dynops._errors import CheckError
from dynops._inst import Inst, check_controls
from dynops._scope import Scope
from dynops._site import Site
from dynops._tf import EagerTensor, NotOkStatusException, bare_execute, context, nothing_records
from dynops._values import Signature

_new = object.__new__


def entry(inst_class: type[Inst] | None) -> Callable[..., Any]:
    """A new method that checks a call, then runs it or adds it to a graph.

    It returns the outputs, or an `inst_class`. A raw_ops function is this method too, bound to a builder.
    """

    def call(self: Builder, /, *args: Any, scope: Scope | None = None, name: str | None = None, **kwargs: Any) -> Any:
        site = self._site
        if scope is not None or self._controls:
            return _call_within(self, args, kwargs, name, scope, call)

        tokens: list[Any] = []
        for value in args:
            tokens.append(value._datatype_enum() if type(value) is EagerTensor else site.tokenisers[len(tokens)](value))
        if kwargs:
            for keyword, value in kwargs.items():
                tokens.append(value._datatype_enum() if type(value) is EagerTensor else site.tokenisers[keyword](value))
            key = (*tokens, *kwargs)
            args += (*kwargs.values(),)
        else:
            key = tuple(tokens)

        ctx = context._context or context.context()
        state = ctx._thread_local_data
        is_eager = state.is_eager
        step = (site.eager_steps if is_eager else site.graph_steps).get(key)
        if step is None:
            step, args = _miss(site, key, args, kwargs, name, is_eager, inst_class is not None)
            if step is None:
                return args
        inputs = step.gather(args)

        if is_eager:
            node = None
            device = state.device_name
            # An Inst outlives the call, so it needs the values of variables, not the variables.
            for index, convert in step.conversions if inst_class is None else step.to_tensors:
                # With no device asked for, a value stays on the host; placing it would cost a whole op.
                inputs[index] = convert(inputs[index], device or None)
            if step.guard is not None:
                step.guard(inputs)
            try:
                if step.is_bare and nothing_records() and not state.op_callbacks and (handle := ctx._context_handle):
                    outputs = bare_execute(handle, device, step.op, inputs, step.bare_attrs, step.output_count)
                else:
                    outputs = eager.run(step, ctx, inputs, name)
            except NotOkStatusException as status:
                eager.fail(step, status, name)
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
    site: Site,
    key: tuple[Any, ...],
    values: Sequence[Any],
    keywords: dict[str, Any],
    name: str | None,
    is_eager: bool,
    as_inst: bool,
) -> tuple[Any, Any]:
    """Checks a call. Returns its step and the values to give it, or None and the result of tf.raw_ops."""
    spec = site.spec
    form = site.binder.form(len(values) - len(keywords), keywords)
    attr_values = pick(values, form.attrs)
    attrs = site.merged(form.attr_names, attr_values)
    inputs, signature = pick(values, form.inputs), tuple(pick(key, form.inputs))
    if _foreign.is_foreign(spec, signature):
        return None, _foreign.delegate(spec, attrs, inputs, name, as_inst)

    keyed = _attrs.UNKEYED not in map(_attrs.token, attr_values)
    positions: Sequence[int] = form.inputs
    if is_eager:
        _kernels.refuse_graph_only(spec)
        if not site.strict and (unstacked := _unstacked(site, inputs, signature)):
            values, signature = unstacked
            positions, keyed = range(len(values)), False
    plan = _plan.make(spec, attrs, signature, pick(values, positions), site.strict, graph=not is_eager)
    step = (eager.Step if is_eager else graph.Step)(plan, site.strict, layout.gatherer(spec, positions, len(values)))
    if keyed:
        (site.eager_steps if is_eager else site.graph_steps).keep(key, step, plan.weight)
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
