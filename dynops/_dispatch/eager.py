"""Running a checked call eagerly: what is worked out beforehand, and the less usual ways to the runtime."""

import itertools
import re
from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from dynops import _attrs, _kernels, _spec, _tf
from dynops._dispatch import convert, function, graph, layout, route
from dynops._errors import Error
from dynops._plan import Plan
from dynops._tf import fast_path_execute, shape_tuple
from dynops._values import FORM, VARIABLE


class Step:
    """All that can be worked out once for the eager calls with one key."""

    __slots__ = (
        "bare_attrs",
        "conversions",
        "guard",
        "has_lists",
        "is_bare",
        "is_single",
        "op",
        "order",
        "output_count",
        "plan",
        "recorded_attrs",
        "regroup",
        "stand_in",
        "to_tensors",
    )

    def __init__(self, plan: Plan, strict: bool, order: list[int] | None) -> None:
        spec = plan.spec
        _tf.context.ensure_initialized()
        self.plan = plan
        self.op = spec.name
        self.order = order
        self.regroup = layout.regrouper(plan, strict)
        self.output_count = len(plan.output_dtypes)
        self.is_single = plan.outputs == (0,)
        self.has_lists = any(arg.is_list for arg in spec.inputs)
        guard = route.guard(plan, eager=True)
        # Sizes need no more than the number of elements, which is cheaper to ask for.
        self.guard = guard and guard.for_tensors(shape_tuple, _tf.num_elements if plan.sizes else shape_tuple)
        self.stand_in = route.stand_in(plan)
        if not self.stand_in and any(attr.kind == "tensor" for attr in spec.attrs.values()):
            self.stand_in = route.StandIn(_native_node, None)  # the eager runtime takes no tensor attr

        # The fast path reads plain variables faster than Python can, so they are left to it if possible.
        converters = ((index, convert.eager(plan, index)) for index in range(len(plan.tokens)))
        self.to_tensors = self.conversions = tuple((index, c) for index, c in converters if c)
        if not (self.guard or self.stand_in):
            self.conversions = tuple(
                (i, c) for i, c in self.to_tensors if plan.tokens[i] & FORM != VARIABLE or plan.dtypes[i] == tf.resource
            )
        self.is_bare = len(self.conversions) == len(self.to_tensors) and not self.stand_in

        # The runtime reads type attrs off the inputs by itself, until it meets a list.
        read = {arg.type_attr for arg in itertools.takewhile(lambda arg: not arg.is_list, spec.inputs)}
        self.bare_attrs = _flat_attrs(plan, (name for name in plan.essential_attrs if name not in read))
        # Gradient functions need every attr. The fast path infers some, but no dtype from an empty list.
        names = (n for n, a in spec.attrs.items() if not a.inferred or (a.type == "type" and n not in plan.implied))
        self.recorded_attrs = _flat_attrs(plan, names)


def _flat_attrs(plan: Plan, names: Iterable[str]) -> tuple[Any, ...]:
    pairs = ((name, _attrs.to_eager(plan.spec.attrs[name], plan.attrs[name])) for name in names)
    return tuple(item for pair in pairs for item in pair)


def _native_node(plan: Plan, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    return graph.add_node(plan, _tf.get_default_graph(), inputs, "node")[1]


def run(step: Step, context: Any, inputs: list[Any], name: str | None) -> list[tf.Tensor]:
    """Runs a call that involves variables, a tape, op callbacks or a stand-in. Inputs and outputs are flat."""
    plan, stand_in = step.plan, step.stand_in
    if stand_in is not None and (stand_in.needed is None or stand_in.needed(inputs)):
        concrete = function.traced(plan, stand_in.body, tuple(tensor._rank() for tensor in inputs))
        return list(concrete(*inputs) or ())
    grouped = _spec.group(plan.inputs, inputs) if step.has_lists else inputs
    try:
        result = fast_path_execute(context, step.op, name, *grouped, *step.recorded_attrs)
    except _tf.FallbackException:
        return _run_slowly(step, context, inputs, name)
    if type(result) is _tf.EagerTensor:
        return [result]
    return _spec.flatten(plan.spec.outputs, result) if len(plan.outputs) > 1 else result or []


def _run_slowly(step: Step, context: Any, inputs: list[Any], name: str | None) -> list[tf.Tensor]:
    """Runs a call that the fast path declined, such as one with an attr of unknown shape."""
    plan = step.plan
    inputs = list(map(tf.convert_to_tensor, inputs))
    attrs = _flat_attrs(plan, plan.attrs)
    # Looked up on each call, because adding an op callback rebinds it.
    outputs = _tf.execute.execute(step.op, step.output_count, inputs, attrs, context, name)
    if outputs and not _tf.nothing_records():
        _tf.record_gradient(step.op, inputs, attrs, outputs)
    return list(outputs)


def reworded(step: Step, failure: Exception, name: str | None) -> Exception:
    """The error to raise for one of the runtime's. Only now is it worth asking whether a kernel is missing."""
    error = _tf.status_to_exception(failure) if isinstance(failure, _tf.NotOkStatusException) else failure
    if not isinstance(error, tf.errors.OpError) or isinstance(error, Error):
        return error
    if step.stand_in:
        # A failed assertion comes wrapped in the stack of the function's tracing, which helps no one.
        found = re.search(r"assertion failed: \[(.*?)\](.*)", error.message)
        return type(error)(None, None, "".join(found.groups())) if found else error
    if isinstance(error, tf.errors.NotFoundError) and (missing := _kernels.missing(step.plan.spec, step.plan.attrs)):
        return missing
    if name:
        error._message += f" name: {name}"
    return error
