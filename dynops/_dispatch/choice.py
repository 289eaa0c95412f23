"""Whether a call runs the op's kernel or something in its place, and which gradient it has."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from dynops import _cache
from dynops._check.node import Node
from dynops._check.requirements import NOTHING_KNOWN
from dynops._dispatch import convolutions, corrections, functions, gradients, layouts, probing, widening
from dynops._dispatch.adapter import FlatFunction
from dynops._dispatch.functions import Wrapped, Wrapper
from dynops._errors import UnplacedError
from dynops._schema import availability, records
from dynops._schema import gradients as gradient_states
from dynops._schema.records import Fallback, Gradient, Running
from dynops._terms import bound
from dynops._terms.bound import Facts, TermBinder
from dynops._terms.term import Requirement, Term
from dynops._terms.vocabulary import shape, values

_IS_WRONG = "Its kernel may crash, hang or give a wrong result for such a call."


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
    order: list[type] = [widening.Widening, layouts.Transposing, convolutions.Splitting, convolutions.Undilating]
    return tuple(sorted(set(wrappers), key=lambda each: order.index(type(each))))


class Choice:
    """How the calls with one node run, for an op whose kernel or gradient does not serve them all."""

    def __init__(self, node: Node, running: Running, is_eager: bool) -> None:
        self._node, self._running, self._place = node, running, probing.EAGER if is_eager else probing.GRAPH
        self.body: FlatFunction | None = None  # that runs for every call, unless `body_for` tells of another
        self.terms: list[Any] = []  # bound, with all that `body_for` reads
        self.infers_shapes = True  # the op's shape function holds for the body
        self.required: Sequence[Requirement] = ()  # what the body leaves to its caller to check
        self._conditional: list[tuple[Fallback, Any]] = []  # those that may be needed, with their bound conditions
        self._wrappers: list[Wrapper] = []
        self._plain = node  # as the kernel gets it
        if running.fallback and availability.status(node.spec, node.attrs) == availability.FALLBACK:
            self.body, self.infers_shapes = running.fallback.body, running.fallback.infers_shapes
            if is_eager and running.fallback.unchecked_body:
                self.body, self.required = running.fallback.unchecked_body, running.fallback.requires
        else:
            availability.refuse_unusable(node.spec)
            self._choose_for_kernel()
        self.corrections = None if self.body else corrections.of(node, is_eager)
        self.backward = None if self.body else self._backward()

    @property
    def is_conditional(self) -> bool:
        """Whether `body_for` may tell of another body."""
        return bool(self.terms or self._conditional)

    @property
    def is_kernel(self) -> bool:
        """Whether every call is the native node alone, under XLA too."""
        return not (self.body or self.is_conditional or self.corrections or self._running.fallback)

    def _choose_for_kernel(self) -> None:
        node, running = self._node, self._running
        if running.lacks_halves and widening.is_needed(node.spec, layouts.as_repaired(node.spec.name, node.attrs)):
            node = Node(node.spec, widening.widened(node.spec, node.attrs))
            self._wrappers.append(widening.Widening())
        self._plain = Node(node.spec, layouts.as_repaired(node.spec.name, node.attrs))
        is_first = self._plain.attrs is not node.attrs
        if self._is_convolution and convolutions.is_dilated(node):
            self.infers_shapes = not convolutions.has_wrong_shapes(node)
            is_misread = not self.infers_shapes and self._place != probing.EAGER
            if is_misread or probing.takes_dilations(self._plain, self._place) is False:
                self._wrappers.append(convolutions.Undilating())
        if self._is_convolution and convolutions.has_uneven_strides(node):
            self._wrappers.append(convolutions.Undilating())
        if self._wrappers or (is_first and probing.takes_layout(node, self._place) is False):
            self.body = self._wrapped()
        if self._may_have_groups:
            known, vectors = convolutions.record(node), convolutions.layout(node).vectors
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
        is_spared = (
            not known or known.is_depthwise or (known.groups_alone and self._place == probing.EAGER and not self.body)
        )
        return self._is_convolution and not is_spared

    def _wrapped(self, *more: Wrapper) -> FlatFunction:
        is_first = layouts.as_repaired(self._node.spec.name, self._node.attrs) is not self._node.attrs
        return Wrapped(ordered(*self._wrappers, *more, *[layouts.Transposing()] * is_first), functions.mended)

    def _backward(self) -> gradients.Backward | None:
        """A fallback is the gradient of an op that has no other."""
        node, fallback = self._node, self._running.fallback
        found = gradients.recorded(node)
        may_serve = fallback and fallback.has_gradient and not self._running.gradients
        if fallback and may_serve and gradient_states.of_kernel(node.spec) != gradient_states.REGISTERED:
            found = (Gradient(gradients.through(functools.partial(functions.called_for_tapes, fallback.body))),)
        return gradients.Backward(node, found) if found else None

    def body_for(self, facts: Facts, sizes: Callable[[int], Any] | None = None) -> FlatFunction | None:
        """What to call in place of the kernel, if anything. `sizes` gives the known entries of a vector of sizes."""
        body, groups = self.body, self._groups(facts, sizes) if self._may_have_groups else 1
        # A body is traced for any sizes, so its backprops would not know of the groups.
        if 1 < groups <= convolutions.MAX_GROUPS and (body or self._conditional or self._refuses_groups):
            body = self._wrapped(convolutions.Splitting(groups))
        for fallback, condition in self._conditional:
            if (is_needed := bound.holds(condition, facts)) is not False:
                inner = body or functions.mended
                mending = Wrapped((fallback.body,), inner) if fallback.wraps else fallback.body
                body = mending if is_needed else _Either(fallback, mending, inner)
        return body

    @property
    def _refuses_groups(self) -> bool:
        return probing.takes_groups(self._plain, self._place) is False

    def _groups(self, facts: Facts, sizes: Callable[[int], Any] | None) -> int:
        node, known = self._node, convolutions.record(self._node)

        def dim(name: str, axis: int) -> int | None:
            read = (sizes or facts.values) if name in convolutions.layout(node).vectors else facts.shape
            dims: Any = read(bound.flat_index(node, name, 0))
            is_whole = dims is not None and getattr(dims, "ndim", 1) == 1 and len(dims) == layouts.rank_of(node.attrs)
            return dims[axis] if is_whole else None

        channels = dim(known.image, 1 if layouts.is_channels_first(node.attrs) else -1)
        return int(node.attrs.get("groups") or convolutions.groups(channels, dim(known.filter, -2)))

    def causes(self, body: FlatFunction, under_xla: bool = False) -> list[str]:
        """Why a body runs in place of the kernel, as sentences. Nothing is told of one that only may."""
        if isinstance(body, _Either):
            return self.causes(body.otherwise)
        if isinstance(body, Wrapped):
            return [*(getattr(each, "cause", _IS_WRONG) for each in body.wrappers), *self.causes(body.innermost)]
        if body is functions.mended:
            return []
        if any(body is fallback.body for fallback, _ in self._conditional):
            return [_IS_WRONG]
        return [f"{'XLA' if under_xla else 'This machine'} has no kernel for it."]

    def body_under_xla(self, facts: Facts) -> FlatFunction | None:
        """XLA has kernels of its own, which take every layout and need no correction."""
        node, fallback = self._node, self._running.fallback
        if availability.compiles(node.spec, node.attrs):
            needed = (each for each, condition in self._conditional if bound.holds(condition, facts))
            return next((each.body for each in needed if not each.wraps), None)
        if fallback and not fallback.compiles:
            raise UnplacedError(
                f"{node.spec.name} runs through a fallback that XLA cannot compile. "
                "Call it outside tf.function(jit_compile=True)."
            )
        return fallback.body if fallback else self.body


def of(node: Node, is_eager: bool) -> Choice | None:
    """None for the kernel and its registered gradient. The registry of kernels is asked only where it may matter."""
    note_halves(node)
    running = records.of(node.spec.name).running
    if running.is_plain:
        availability.refuse_unusable(node.spec)
        return None
    return Choice(node, running, is_eager)


def note_halves(node: Node) -> bool:
    """Whether this call is the op's first to need float32 for half precision. From then on, calls read their dtypes."""
    op = node.spec.name
    if records.of(op).running.lacks_halves or not widening.is_needed(node.spec, layouts.as_repaired(op, node.attrs)):
        return False
    try:
        records.add(op, Running(lacks_halves=True))
    finally:
        _cache.records_changed()
    return True
