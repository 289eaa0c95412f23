"""The one path of every call: find the step for its signature, convert, dispatch, regroup.

This is the hot path. Whatever can be decided once for a signature is decided in the Step.
"""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from dynops import _attrs, _dtypes, _kernels, _plan, _text, _tf, _values
from dynops._dispatch import eager, graph
from dynops._errors import CheckError, DTypeError
from dynops._inst import Inst, check_controls
from dynops._scope import Scope
from dynops._site import Site
from dynops._tf import (
    EagerTensor,
    FallbackException,
    NotOkStatusException,
    context,
    datatype_enum,
    fast_path_execute,
)
from dynops._values import Signature

_new = object.__new__


def call(
    site: Site,
    inputs: Sequence[Any],
    name: str | None,
    scope: Scope | None = None,
    controls: tuple[tf.Operation, ...] = (),
    inst_class: type[Inst] | None = None,
) -> Any:
    """Checks a call, then runs it or adds it to a graph. Returns its result, or an `inst_class`."""
    ctx = context._context or context.context()
    state = ctx._thread_local_data
    if scope is not None or controls:
        return _call_within(site, inputs, name, scope, controls, inst_class)
    if not state.is_eager:
        return _call_in_graph(site, inputs, name, inst_class, False)

    tokens: list[Any] = []
    for value in inputs:
        tokens.append(datatype_enum(value) if type(value) is EagerTensor else site.tokenisers[len(tokens)](value))
    signature = tuple(tokens)
    step: eager.Step | None = site.eager_steps.get(signature)
    if step is None:
        if _is_foreign(site, signature):
            return _delegate(site, inputs, name, inst_class)
        if unstacked := _unstacked(site, inputs, signature):
            return call(site, unstacked, name)
        _kernels.refuse_graph_only(site.spec)
        plan = _plan.make(site.spec, site.attrs, signature, inputs, site.strict, graph=False)
        step = site.eager_steps.keep(signature, eager.Step(plan, site.strict), plan.weight)

    # An Inst outlives the call, so it needs tensors, in lists of its own.
    conversions = step.conversions if inst_class is None else step.to_tensors
    if conversions:
        inputs = list(inputs)
        device = state.device_name
        for position, convert in conversions:
            inputs[position] = convert(inputs[position], device)
    if step.guard is not None:
        step.guard(inputs)

    if step.stand_in is None or (result := eager.run_stand_in(step, step.stand_in, inputs)) is NotImplemented:
        try:
            result = fast_path_execute(ctx, step.op, name, *inputs, *step.attrs)
        except NotOkStatusException as status:
            eager.fail(step, status, name)
        except FallbackException:
            result = eager.run_slowly(step, inputs, name)
    if step.finish is not None:
        result = step.finish(result)
    if inst_class is None:
        return result

    inst = _new(inst_class)
    inst._plan, inst._result, inst._op = step.plan, result, None
    inst._inputs, inst._name = inputs, name
    return inst


def _call_within(
    site: Site,
    inputs: Sequence[Any],
    name: str | None,
    scope: Scope | None,
    controls: tuple[tf.Operation, ...],
    inst_class: type[Inst] | None,
) -> Any:
    """A call with a Scope or with control inputs."""
    op = site.spec.name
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
        if controls:
            default = _tf.get_default_graph()
            check_controls(op, controls, default)
            stack.enter_context(default.control_dependencies(controls))
        return _call_in_graph(site, inputs, name, inst_class, True)


def _call_in_graph(
    site: Site, inputs: Sequence[Any], name: str | None, inst_class: type[Inst] | None, pinned: bool
) -> Any:
    signature = signature_of(site, inputs)
    step: graph.Step | None = site.graph_steps.get(signature)
    if step is None:
        if _is_foreign(site, signature):
            return _delegate(site, inputs, name, inst_class)
        plan = _plan.make(site.spec, site.attrs, signature, inputs, site.strict, graph=True)
        step = site.graph_steps.keep(signature, graph.Step(plan, site.strict), plan.weight)
    node, result = graph.add(step, inputs, name, pinned)
    if inst_class is None:
        return result
    inst = _new(inst_class)
    inst._plan, inst._result, inst._op = step.plan, result, node
    return inst


def signature_of(site: Site, inputs: Sequence[Any]) -> Signature:
    return tuple([tokenise(value) for tokenise, value in zip(site.tokenisers, inputs)])


def _unstacked(site: Site, inputs: Sequence[Any], signature: Signature) -> list[Any] | None:
    """The inputs with each tensor that stands for a list split up, where tf.raw_ops would do that."""
    stacked = [i for i, arg in enumerate(site.spec.inputs) if arg.is_list and not isinstance(signature[i], tuple)]
    if site.strict or not stacked:
        return None
    inputs = list(inputs)
    for position in stacked:
        value = inputs[position]
        is_array = isinstance(value, EagerTensor | _tf.ResourceVariable | np.ndarray) and len(value.shape) > 0
        if not (is_array or isinstance(value, range | tf.TensorShape)):
            return None
        inputs[position] = list(value)
    return inputs if _dtypes.takes_fast_path(_values.leaves(signature_of(site, inputs))) else None


def _is_foreign(site: Site, signature: Signature) -> bool:
    """Whether an input is of a type, such as RaggedTensor, that TensorFlow's dispatchers may take."""
    return hasattr(vars(tf.raw_ops).get(site.spec.name), _tf.FALLBACK_DISPATCH_ATTR) and any(
        token & _values.FORM == _values.COMPOSITE for token in _values.leaves(signature)
    )


def _delegate(site: Site, inputs: Sequence[Any], name: str | None, inst_class: type[Inst] | None) -> Any:
    spec = site.spec
    arg, value = next(
        (arg, item)
        for arg, value in zip(spec.inputs, inputs)
        for item in (value if arg.is_list and isinstance(value, list | tuple) else [value])
        if _values.token(item) & _values.FORM == _values.COMPOSITE
    )
    prefix = f"{spec.name}: '{arg.keyword}' is a {type(value).__name__}"
    if inst_class is not None:
        raise DTypeError(f"{prefix}, not a tensor, so no single operation is built. Call the builder itself.")
    arguments = {arg.keyword: value for arg, value in zip(spec.inputs, inputs)}
    arguments |= {a.keyword: _attrs.plain(a, site.attrs[a.name]) for a in spec.explicit_attrs if a.name in site.attrs}
    try:
        return getattr(tf.raw_ops, spec.name)(**arguments, name=name)
    except (TypeError, ValueError) as error:
        raise DTypeError(f"{prefix}, which the op refused: {_text.printable(_text.clip(str(error), 300))}") from error
