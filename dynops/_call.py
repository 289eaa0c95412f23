"""The one path of every call: key its arguments, find the step for that key, convert, dispatch, regroup.

The function that `entry` returns is the hot path. It is long because each layer of calls costs a few
percent of a small op. Whatever can be decided once for a key is decided on a miss, in `_miss`.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from dynops import _dtypes, _foreign, _kernels, _keys, _plan, _spec, _text, _tf, _values
from dynops._binding import pick
from dynops._builder import Builder
from dynops._cache import END
from dynops._dispatch import eager, graph
from dynops._errors import ArityError, CheckError
from dynops._inst import Inst, check_controls
from dynops._scope import Scope
from dynops._site import Site
from dynops._tf import bare_execute, callbacks_in, context, device_in, is_eager_in, nothing_records
from dynops._values import Signature

_new = object.__new__
_OPTIONS = ("name", "scope")  # not parameters of `call`, as Python would compare every other keyword with them


def entry(inst_class: type[Inst] | None) -> Callable[..., Any]:
    """A new method that checks a call, then runs it or adds it to a graph.

    It returns the outputs, or an `inst_class`. A raw_ops function is this method too, bound to a builder.
    """

    def call(self: Builder, /, *args: Any, **kwargs: Any) -> Any:
        ctx = context._context or context.context()
        state = ctx._thread_local_data
        is_eager = is_eager_in(state)

        # Walks the path that `_keys.path` describes, and collects the flat inputs on the way.
        level = (self._site.eager_steps if is_eager else self._site.graph_steps).root
        values: Any = args
        inputs: Any = []
        try:
            if kwargs:
                values = kwargs.values()
                if args:
                    level, values = level[len(args)], (*args, *values)
                for keyword in kwargs:
                    level = level[keyword]
            for value in values:
                key, add, level = level[type(value)]
                add(inputs, value)
                if key is not None:
                    level = level[key(value)]
                else:
                    for item in value:
                        key, level = level[type(item)]
                        level = level[key(item)]
                    level = level[END]
            step = level[END]
        except KeyError:
            step = None
        if step is None or self._controls:
            if self._controls or kwargs.get("scope") is not None:
                return _call_within(self, args, kwargs, call)
            step, inputs = _miss(self._site, args, kwargs, is_eager, inst_class is not None)
            if step is None:
                return inputs
        elif step.order is not None:
            inputs = pick(inputs, step.order)

        if is_eager:
            node = None
            device = device_in(state)
            if step.to_tensors:
                # An Inst outlives the call, so it needs the values of variables, not the variables.
                for index, convert in step.conversions if inst_class is None else step.to_tensors:
                    inputs[index] = convert(inputs[index], device)
            if step.guard is not None:
                step.guard(inputs)
            try:
                if step.is_bare and nothing_records() and not callbacks_in(state) and (handle := ctx._context_handle):
                    outputs = bare_execute(handle, device, step.op, inputs, step.bare_attrs, step.output_count)
                else:
                    outputs = eager.run(step, ctx, inputs, kwargs.get("name"))
            except (_tf.NotOkStatusException, tf.errors.OpError) as failure:
                raise eager.reworded(step, failure, kwargs.get("name")) from None
            result = outputs[0] if step.is_single else step.regroup(outputs)
        else:
            node, result = graph.add(step, inputs, kwargs.get("name"))
        if inst_class is None:
            return result

        inst = _new(inst_class)
        inst._plan, inst._result, inst._op = step.plan, result, node
        inst._inputs, inst._name = inputs, kwargs.get("name")
        return inst

    return call


def _miss(site: Site, args: tuple[Any, ...], kwargs: dict[str, Any], is_eager: bool, as_inst: bool) -> tuple[Any, Any]:
    """Checks a call. Returns its step and its flat inputs, or None and the result of tf.raw_ops."""
    spec = site.spec
    named = {keyword: value for keyword, value in kwargs.items() if keyword not in _OPTIONS}
    form = site.binder.form(len(args), named)
    values = [*args, *named.values()]
    attrs = site.merged(form.attr_names, pick(values, form.attrs))
    inputs = pick(values, form.inputs)
    signature = tuple((_values.list_token if a.is_list else _values.token)(v) for a, v in zip(spec.inputs, inputs))
    if _foreign.is_foreign(spec, signature):
        return None, _foreign.delegate(spec, attrs, inputs, kwargs.get("name"), as_inst)

    unstacked = None
    if is_eager:
        _kernels.refuse_graph_only(spec)
        if not site.strict and (unstacked := _unstacked(site, inputs, signature)):
            inputs, signature = unstacked
    plan = _plan.make(spec, attrs, signature, inputs, site.strict, graph=not is_eager)
    step = (eager.Step if is_eager else graph.Step)(plan, site.strict, _keys.order(spec.inputs, form.inputs, inputs))

    by_keyword = dict(zip(named, form.parameters[len(args) :]))
    parameters = [*form.parameters[: len(args)], *map(by_keyword.get, kwargs)]
    if not unstacked and (path := _keys.path(list(kwargs), parameters, [*args, *kwargs.values()])) is not None:
        (site.eager_steps if is_eager else site.graph_steps).keep(path, step, plan.weight)
    return step, _spec.flatten(spec.inputs, inputs)


def _unstacked(site: Site, inputs: list[Any], signature: Signature) -> tuple[list[Any], Signature] | None:
    """The inputs with each tensor that stands for a list split up, where tf.raw_ops would do that."""
    stacked = [i for i, arg in enumerate(site.spec.inputs) if arg.is_list and not isinstance(signature[i], tuple)]
    inputs, tokens = list(inputs), list(signature)
    for position in stacked:
        value = inputs[position]
        is_array = isinstance(value, _tf.EagerTensor | _tf.ResourceVariable | np.ndarray) and len(value.shape) > 0
        if not (is_array or isinstance(value, range | tf.TensorShape)):
            return None
        inputs[position] = list(value)
        tokens[position] = _values.list_token(inputs[position])
    return (inputs, tuple(tokens)) if stacked and _dtypes.takes_fast_path(_values.leaves(tuple(tokens))) else None


def _call_within(builder: Builder, args: tuple[Any, ...], kwargs: dict[str, Any], again: Callable[..., Any]) -> Any:
    """Makes a Scope and the builder's control inputs the ambient state, then calls again without them."""
    op, controls = builder._site.spec.name, builder._controls
    name, scope = (kwargs.pop(option, None) for option in _OPTIONS)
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
