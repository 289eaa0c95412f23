"""What running a checked call eagerly needs, beyond the call to the runtime itself."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NoReturn

import tensorflow as tf

from dynops import _attrs, _kernels, _spec, _tf, _values
from dynops._cache import Cache
from dynops._dispatch import convert, function, graph, results, route
from dynops._dispatch.convert import Converter
from dynops._plan import Plan
from dynops._tf import shape_tuple
from dynops._values import FORM, SCALAR, TENSOR, VARIABLE

Conversions = tuple[tuple[int, Converter], ...]
"""The position of each input argument that needs converting, with its converter."""


class Step:
    """All that can be worked out once for the eager calls of one plan."""

    __slots__ = ("attrs", "conversions", "finish", "guard", "op", "plan", "stand_in", "to_tensors")

    def __init__(self, plan: Plan, strict: bool) -> None:
        spec = plan.spec
        _tf.context.ensure_initialized()
        self.plan = plan
        self.op = spec.name
        self.stand_in = route.stand_in(plan)
        if not self.stand_in and any(attr.kind == "tensor" for attr in spec.attrs.values()):
            self.stand_in = route.StandIn(_native_node, None)  # the eager runtime takes no tensor attr
        self.guard = _guard(plan)
        self.finish = results.finisher(spec, strict)

        # The runtime infers the other attrs from the inputs, but no dtype from an empty list.
        inferable = {arg.type_attr for arg in spec.inputs if _spec.length(arg, plan.attrs)}
        names = [n for n, a in spec.attrs.items() if not a.inferred or (a.type == "type" and n not in inferable)]
        self.attrs = _flat_attrs(plan, names)

        self.to_tensors = _conversions(plan, lambda index: False, copy_lists=True)
        needs_tensors = self.guard or self.stand_in
        self.conversions = _conversions(plan, (lambda index: False) if needs_tensors else _left_to_runtime(plan))


def _flat_attrs(plan: Plan, names: Sequence[str]) -> tuple[Any, ...]:
    pairs = ((name, _attrs.to_eager(plan.spec.attrs[name], plan.attrs[name])) for name in names)
    return tuple(item for pair in pairs for item in pair)


def _native_node(plan: Plan, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    return graph.add_node(plan, _tf.get_default_graph(), inputs, "node")[1]


def _left_to_runtime(plan: Plan) -> Callable[[int], bool]:
    """Which flat inputs the runtime converts faster by itself, and to the dtype that the plan chose."""
    pinned = {m.arg.type_attr for m in plan.members if m.token & FORM in (TENSOR, VARIABLE)} - {""}

    def left(index: int) -> bool:
        arg, _, token = plan.members[index]
        if token & FORM == VARIABLE:
            return bool(plan.dtypes[index] != tf.resource)
        same = plan.dtypes[index] == _values.dtype_of(token)
        return token & FORM == SCALAR and same and not arg.is_list and bool(arg.dtype or arg.type_attr in pinned)

    return left


def _conversions(plan: Plan, skip: Callable[[int], bool], copy_lists: bool = False) -> Conversions:
    flat = [None if skip(index) else convert.eager(plan, index) for index in range(len(plan.tokens))]
    found = []
    for position, converter in enumerate(_spec.group(plan.inputs, flat)):
        if isinstance(converter, list):
            converter = _for_each(converter) if any(converter) else _copy if copy_lists else None
        if converter:
            found.append((position, converter))
    return tuple(found)


def _copy(values: Sequence[Any], device: str) -> tuple[Any, ...]:
    return tuple(values)


def _for_each(converters: list[Converter | None]) -> Converter:
    return lambda values, device: [c(value, device) if c else value for c, value in zip(converters, values)]


def _guard(plan: Plan) -> Callable[[Sequence[Any]], None] | None:
    """The plan's checks on shapes, made to run once for each combination of shapes."""
    guard = route.guard(plan, eager=True)
    if guard is None:
        return None
    args = plan.spec.inputs
    watched = [plan.members[index].arg for index in guard.positions]
    pick: Callable[[Sequence[Any]], Any]
    if any(arg.is_list for arg in watched):
        pick = lambda inputs: _spec.flatten(args, inputs)  # noqa: E731  (lists are watched only if all is)
    else:
        pick = picker([args.index(arg) for arg in watched])
    passed: Cache[bool] = Cache()

    def check(inputs: Sequence[Any]) -> None:
        shapes = tuple(map(shape_tuple, pick(inputs)))
        if shapes not in passed:
            guard.check(shapes)
            passed.keep(shapes, True, len(shapes))

    return check


def picker(positions: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """The fastest function that takes these items from a sequence."""
    start = positions[0] if positions else 0
    if list(positions) == list(range(start, start + len(positions))):
        return itemgetter(slice(start, start + len(positions)))
    return itemgetter(*positions)


def run_stand_in(step: Step, stand_in: route.StandIn, inputs: Sequence[Any]) -> Any:
    """The outputs of the stand-in; NotImplemented if this call does not need it."""
    flat = _spec.flatten(step.plan.spec.inputs, inputs)
    if stand_in.needed and not stand_in.needed(flat):
        return NotImplemented
    concrete = function.traced(step.plan, stand_in.body, tuple(tensor._rank() for tensor in flat))
    return results.grouped(step.plan, list(concrete(*flat) or ()))


def run_slowly(step: Step, inputs: Sequence[Any], name: str | None) -> Any:
    """Runs a call that the fast path declined, such as one with an attr of unknown shape."""
    plan = step.plan
    flat = list(map(tf.convert_to_tensor, _spec.flatten(plan.spec.inputs, inputs), plan.dtypes))
    attrs = _flat_attrs(plan, list(plan.attrs))
    try:
        # Looked up on each call, because adding an op callback rebinds it.
        outputs = _tf.execute.execute(step.op, len(plan.output_dtypes), flat, attrs, _tf.context.context(), name)
    except tf.errors.NotFoundError as error:
        raise _kernels.missing(plan.spec, plan.attrs) or error from None
    if outputs and not _tf.nothing_records():
        _tf.record_gradient(step.op, flat, attrs, outputs)
    return results.grouped(plan, list(outputs))


def fail(step: Step, status: Any, name: str | None) -> NoReturn:
    """Raises the runtime's error. Only now is it worth asking the registry whether a kernel is missing."""
    if status.code == tf.errors.NOT_FOUND and (error := _kernels.missing(step.plan.spec, step.plan.attrs)):
        raise error from None
    raise _tf.raise_from_not_ok_status(status, name)
