"""Whether a call runs the op's kernel or something in its place, and which gradient it has."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from dynops._core import _cache
from dynops._core._errors import UnplacedError
from dynops._core.check.node import Node
from dynops._core.dispatch import shape_check
from dynops._core.dispatch.convert import Staged
from dynops._core.schema import availability, records
from dynops._core.schema.records import Cause, Fallback, Gradient, Running
from dynops._oplib import convolution_steps, halves, layouts_, trials
from dynops._repairs import bodies, corrections, evidence, gradient_states, gradients
from dynops._repairs.bodies import Wrapped, Wrapper
from dynops._repairs.fallbacks import FlatFunction
from dynops._repairs.requirements import NOTHING_KNOWN
from dynops._repairs.terms import bound
from dynops._repairs.terms.bound import Facts, TermBinder
from dynops._repairs.terms.term import Requirement, Term
from dynops._repairs.terms.vocabulary import shape, values


class StandIn(NamedTuple):
    """What runs in place of the kernel, and why."""

    body: FlatFunction
    causes: tuple[Cause, ...]


@dataclasses.dataclass(frozen=True)
class _Either:
    """The body that is one of two, by a condition that is asked at run time."""

    fallback: Fallback  # with the condition
    body: FlatFunction
    otherwise: FlatFunction

    def __call__(self, node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
        condition = TermBinder(node).condition(self.fallback.when, default=False)
        is_needed = bound.holds_at_run_time(condition, inputs, NOTHING_KNOWN)
        branches = (lambda body=body: body(node, inputs) for body in (self.body, self.otherwise))
        return list(tf.nest.flatten(tf.cond(is_needed, *branches)))


def ordered(*wrappers: Wrapper) -> tuple[Wrapper, ...]:
    """From the outermost. Those after the transposes know only channels last, and each group is undilated by itself."""
    order: list[type] = [
        halves.Widening,
        layouts_.Transposing,
        convolution_steps.Splitting,
        convolution_steps.Undilating,
    ]
    return tuple(sorted(set(wrappers), key=lambda each: order.index(type(each))))


class Choice:
    """How the calls with one node run, for an op whose kernel or gradient does not serve them all."""

    def __init__(self, node: Node, running: Running, is_eager: bool, is_program: bool) -> None:
        self._node, self._running, self._place = node, running, trials.EAGER if is_eager else trials.GRAPH
        self._needs_evidence = is_program and not is_eager
        self.stand_in: StandIn | None = None  # for every call, unless `stand_in_for` tells of another
        self.terms: list[Any] = []  # bound, with all that `stand_in_for` reads
        self.infers_shapes = True  # the op's shape function holds for the stand-in
        self.required: Sequence[Requirement] = ()  # what the stand-in leaves to its caller to check
        self._conditional: list[tuple[Fallback, Any]] = []  # those that may be needed, with their bound conditions
        self._wrappers: list[Wrapper] = []
        self._plain = node  # as the kernel gets it
        if running.fallback and availability.status(node.spec, node.attrs) == availability.FALLBACK:
            body, self.infers_shapes = running.fallback.body, running.fallback.infers_shapes
            if is_eager and running.fallback.unchecked_body:
                body, self.required = running.fallback.unchecked_body, running.fallback.requires
            self.stand_in = StandIn(body, (Cause("This machine has no kernel for it.", fails=True),))
        else:
            availability.refuse_unusable(node.spec)
            self._choose_for_kernel()
        self.corrections = None if self.stand_in else corrections.of(node, is_eager)
        # The nodes of a program's graph get their gradients through the look-up that `install` has wrapped.
        self.backward = None if self.stand_in or self._needs_evidence else backward_of(node, is_program)

    @property
    def is_conditional(self) -> bool:
        """Whether `stand_in_for` may tell of another."""
        return bool(self.terms or self._conditional)

    @property
    def is_kernel(self) -> bool:
        """Whether every call is the native node alone, under XLA too."""
        return not (self.stand_in or self.is_conditional or self.corrections or self._running.fallback)

    def _choose_for_kernel(self) -> None:
        node, running = self._node, self._running
        if running.lacks_halves and halves.is_needed(node.spec, layouts_.as_repaired(node.spec.name, node.attrs)):
            node = Node(node.spec, halves.widened(node.spec, node.attrs))
            self._wrappers.append(halves.Widening())
        self._plain = Node(node.spec, layouts_.as_repaired(node.spec.name, node.attrs))
        is_first = self._plain.attrs is not node.attrs
        if self._is_convolution and convolution_steps.is_dilated(node):
            self.infers_shapes = not convolution_steps.has_wrong_shapes(node)
            is_misread = not self.infers_shapes and self._place != trials.EAGER
            if is_misread or trials.takes_dilations(self._plain, self._place) is False:
                self._wrappers.append(convolution_steps.Undilating())
        if self._is_convolution and convolution_steps.has_uneven_strides(node):
            self._wrappers.append(convolution_steps.Undilating())
        if self._wrappers or (is_first and trials.takes_layout(node, self._place) is False):
            self.stand_in = self._wrapped()
        if self._may_have_groups:
            known, vectors = convolution_steps.record(node), convolution_steps.layout(node).vectors
            read = (values(name) if name in vectors else shape(name) for name in (known.image, known.filter))
            self.terms += map(TermBinder(node).value, read)
        for fallback in running.conditional_fallbacks:
            condition = TermBinder(node).condition(fallback.when, default=False)
            if isinstance(condition, Term) or condition:
                self._conditional.append((fallback, condition))
                self.terms += [condition] if isinstance(condition, Term) else []

    @property
    def _is_convolution(self) -> bool:
        return self._running.convolution is not None and self._node.attrs.get("batch_dims", 1) == 1

    @property
    def _may_have_groups(self) -> bool:
        known = self._running.convolution
        if not known or known.is_depthwise:
            return False
        is_unfused = known.groups_alone and self._place == trials.EAGER and not self.stand_in
        return self._is_convolution and not is_unfused

    def _wrapped(self, *more: Wrapper) -> StandIn:
        node, wrappers = self._node, [*self._wrappers, *more]
        if layouts_.as_repaired(node.spec.name, node.attrs) is not node.attrs:
            wrappers.append(layouts_.Transposing())
        body = Wrapped(ordered(*wrappers), bodies.mended)
        return StandIn(body, tuple(wrapper.cause(node) for wrapper in body.wrappers))  # type: ignore[attr-defined]

    def stand_in_for(self, facts: Facts, staged: Sequence[Staged] = ()) -> StandIn | None:
        """What to call in place of the kernel, if anything. A call in a graph gives its inputs too."""
        found, groups = self.stand_in, self._groups(facts, staged) if self._may_have_groups else 1
        needed = [
            (fallback, self._is_needed(fallback, condition, facts, staged)) for fallback, condition in self._conditional
        ]
        needed = [each for each in needed if evidence.suffices(each[1], each[0].in_programs, self._needs_evidence)]
        # A body is traced for any sizes, so its backprops would not know of the groups.
        if 1 < groups <= convolution_steps.MAX_GROUPS and (found or needed or self._refuses_groups):
            found = self._wrapped(convolution_steps.Splitting(groups))
        for fallback, is_needed in needed:
            found = _with_fallback(fallback, is_needed is True, found or StandIn(Wrapped((), bodies.mended), ()))
        return found

    @staticmethod
    def _is_needed(fallback: Fallback, condition: Any, facts: Facts, staged: Sequence[Staged]) -> bool | None:
        is_needed = bound.holds(condition, facts)
        if is_needed is None and fallback.of_sparse:
            unknown = (index for index in bound.reads([condition]) if facts.values(index) is None)
            return False if all(shape_check.is_ordered(staged[index].value) for index in unknown) else None
        return is_needed

    @property
    def _refuses_groups(self) -> bool:
        return trials.takes_groups(self._plain, self._place) is False

    def _groups(self, facts: Facts, staged: Sequence[Staged]) -> int:
        node, known = self._node, convolution_steps.record(self._node)

        def dim(name: str, axis: int) -> int | None:
            index = bound.flat_index(node, name, 0)
            if name not in convolution_steps.layout(node).vectors:
                dims: Any = facts.shape(index)
            else:
                dims = shape_check.known_sizes(staged[index]) if staged else facts.values(index)
            is_whole = dims is not None and getattr(dims, "ndim", 1) == 1 and len(dims) == layouts_.rank_of(node.attrs)
            return dims[axis] if is_whole else None

        channels = dim(known.image, 1 if layouts_.is_channels_first(node.attrs) else -1)
        return int(node.attrs.get("groups") or convolution_steps.groups(channels, dim(known.filter, -2)))

    def stand_in_under_xla(self, facts: Facts) -> StandIn | None:
        """XLA has kernels of its own, which take every layout and need no correction."""
        node, fallback = self._node, self._running.fallback
        if availability.compiles(node.spec, node.attrs):
            for each, condition in self._conditional:
                if not each.wraps and bound.holds(condition, facts):
                    return StandIn(each.body, (each.cause,) if each.cause else ())
            return None
        if fallback and not fallback.compiles:
            raise UnplacedError(
                f"{node.spec.name} runs through a fallback that XLA cannot compile. "
                "Call it outside tf.function(jit_compile=True)."
            )
        return StandIn(fallback.body, (Cause("XLA has no kernel for it.", fails=True),)) if fallback else self.stand_in


def _with_fallback(fallback: Fallback, is_certain: bool, inner: StandIn) -> StandIn:
    """`inner` is what would run without this conditional fallback."""
    causes = (fallback.cause._replace(is_certain=is_certain),) if fallback.cause else ()
    if fallback.wraps and isinstance(inner.body, Wrapped):
        body: FlatFunction = Wrapped((fallback.body, *inner.body.wrappers), inner.body.innermost)
    elif fallback.wraps:
        body = Wrapped((fallback.body,), inner.body)
    elif is_certain:
        return StandIn(fallback.body, causes)
    else:
        body = _Either(fallback, fallback.body, inner.body)
    return StandIn(body, causes + inner.causes)


def backward_of(node: Node, is_program: bool) -> gradients.Backward | None:
    """None where TensorFlow's gradient serves. A fallback is the gradient of an op that has no other."""
    running = records.of(node.spec.name).running
    found = gradients.recorded(node)
    fallback = None if running.gradients else running.fallback
    if fallback and fallback.has_gradient and gradient_states.of_kernel(node.spec) != gradient_states.REGISTERED:
        found = (Gradient(gradients.through(functools.partial(bodies.called_for_tapes, fallback.body))),)
    if is_program and not any(gradients.serves_programs(node.spec, each) for each in found):
        return None
    return gradients.Backward(node, found, is_program) if found else None


def of(node: Node, is_eager: bool, is_program: bool = False) -> Choice | None:
    """None for the kernel and its registered gradient. The registry of kernels is asked only where it may matter."""
    note_halves(node)
    running = records.of(node.spec.name).running
    if running.is_plain:
        availability.refuse_unusable(node.spec)
        return None
    return Choice(node, running, is_eager, is_program)


def note_halves(node: Node) -> bool:
    """Whether this call is the op's first to need float32 for half precision. From then on, calls read their dtypes."""
    op = node.spec.name
    if records.of(op).running.lacks_halves or not halves.is_needed(node.spec, layouts_.as_repaired(op, node.attrs)):
        return False
    try:
        records.add(op, Running(lacks_halves=True))
    finally:
        _cache.records_changed()
    return True
