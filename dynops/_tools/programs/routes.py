"""Which of a program's ops take dynops' call path, and the way from a generated wrapper's arguments to it and back."""

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from dynops._core import _cache, _tf
from dynops._core._errors import CheckError
from dynops._core.api import raw_function
from dynops._core.check.styles import INSTALLED
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import kernels, records, registry
from dynops._core.schema.spec import Arg, Attr, Spec, length
from dynops._oplib import store
from dynops._repairs import gradients, rules


class Route:
    """Both methods give NotImplemented for a call that is left to TensorFlow.

    That is a node which needs no repair, and any call which the OpDef or the shape function refuses. TensorFlow then
    raises its own error, or finds a dispatcher for a ragged tensor or a Keras tensor.
    """

    def __init__(self, spec: Spec, is_for_halves: bool = False) -> None:
        self._spec, self._count = spec, len(spec.inputs)
        self.is_for_halves = is_for_halves  # a call with no tensor in half precision need not take it
        self._function: Any = raw_function.named(spec.name, INSTALLED)
        items: list[Arg | Attr] = [*spec.inputs, *spec.attrs.values()]
        self._keywords = {item.name + end: item.keyword for item in items for end in ("_", "")}

    def run(self, name: str | None, values: Sequence[Any]) -> Any:
        """Eagerly. The result is as the runtime gives it."""
        pairs = values[self._count :]
        attrs = dict(zip(map(self._keywords.__getitem__, pairs[::2]), pairs[1::2]))
        try:
            return self._function(*values[: self._count], **attrs, name=name)
        except CheckError as error:
            if error.is_only_ours:
                raise
            return NotImplemented

    def add(self, /, name: str | None = None, **values: Any) -> Any:
        """To a graph. The result has the lists' lengths, whether the op is stateful, a node and its outputs."""
        spec, given = self._spec, {self._keywords.get(key, key): value for key, value in values.items()}
        try:
            added = self._function(**given, name=name)
        except CheckError as error:
            if error.is_only_ours:
                raise
            return NotImplemented
        if added is None:
            return NotImplemented
        attrs = added.plan.attrs
        lengths = [length(arg, attrs) if arg.is_list else None for arg in spec.outputs]
        if added.is_native or not added.outputs:
            return lengths, spec.is_stateful, added.node, added.outputs
        node = _tf.RecordedOperation(lambda attr: attr_values.as_get_attr(spec.attrs[attr], attrs[attr]))
        return lengths, spec.is_stateful, node, added.outputs


def _is_special(spec: Spec, is_eager: bool) -> bool:
    """In a graph, gradients need no route: they are looked up."""
    record, repairs = records.of(spec.name), rules.of(spec.name)
    if not is_eager and any(gradient.on_eager_tapes for gradient in repairs.gradients):
        return False  # tf.cond and tf.while_loop make these nodes, and go on to rewrite them
    if is_eager and any(gradients.needs_own_record(spec, gradient) for gradient in repairs.gradients):
        return True
    has_requirements = any(not (is_eager and each.in_graphs) for each in repairs.requirements)
    is_checked = has_requirements or record.checks.relations or record.checks.strings
    return bool(is_checked or repairs.has_rules or record.running.unusable or record.running.has_noop_kernels)


@_cache.deciding()
def remembered(routes: _cache.Cache[Any], op: str, is_eager: bool) -> Route | bool:
    """The op's route, or False."""
    spec = None if records.of(op) is store.BLANK else registry.find(op)
    if spec and _is_special(spec, is_eager):
        return routes.keep(op, Route(spec))
    if spec and rules.of(op).has_rules_for_dtypes:
        return routes.keep(op, Route(spec, is_for_halves=True))
    return routes.keep(op, False)


@functools.lru_cache(maxsize=1024)
def for_half(op: str, dtype: tf.DType) -> Route | None:
    """For an op that has no other reason to take one: its route, if no CPU kernel takes this dtype."""
    spec, usable = registry.find(op), kernels.on(kernels.of(op), kernels.CPU)
    if spec is None or not usable:
        return None
    of_inputs = {arg.type_attr for arg in spec.inputs}
    taken = (names for attr, names in kernels.dtypes(spec, usable).items() if attr in of_inputs)
    return Route(spec) if any("float32" in names and dtype.name not in names for names in taken) else None
