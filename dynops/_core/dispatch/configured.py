"""An op with some attrs set, and what is cached for its calls. Each builder has one."""

import copy
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from dynops._core import _cache, _text, _tf
from dynops._core._cache import Cache, Trie
from dynops._core._errors import DTypeError
from dynops._core.check import plan, tokens
from dynops._core.check.binding import Binder, pick
from dynops._core.check.plan import Plan
from dynops._core.check.styles import CallStyle
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import records
from dynops._core.schema.spec import Arg, Attr, Spec

OPTIONS = ("name", "scope")  # as named parameters, Python would compare each keyword of a call with them


class Arguments(NamedTuple):
    """The arguments of one call, matched with the op's inputs and attrs."""

    values: list[Any]  # the positional ones, then those by keyword
    kinds: list[type]  # of each value, as far as the look-up of the call has told; or else `object`
    parameters: list[Arg | Attr | None]  # of each value; None for an option
    positions: list[int]  # of the op's inputs among the values
    inputs: list[Any]
    signature: tokens.Signature
    attrs: dict[str, Any]  # with the builder's, in normal form

    @property
    def can_be_kept(self) -> bool:
        """No shared cache may hold a function or a tensor."""
        pairs = zip(self.parameters, self.values)
        return all(attr_values.token(v) is not attr_values.UNKEYED for p, v in pairs if isinstance(p, Attr))


def makes_dataset(spec: Spec) -> bool:
    """Whether the op's one output is a dataset."""
    is_handle = [(arg.dtype, arg.is_list) for arg in spec.outputs] == [(tf.variant.as_datatype_enum, False)]
    return is_handle and ("Dataset" in spec.name or records.of(spec.name).builders.elements is not None)


class ConfiguredOp:
    """Immutable but for its caches."""

    def __init__(self, binder: Binder, style: CallStyle, attrs: dict[str, Any] | None = None) -> None:
        self.spec = binder.spec
        self.binder = binder  # of the parameters of a call
        self.style = style
        self.attrs = attrs or {}
        self.originals: dict[str, Any] = {}  # of tensor attrs, whose dtype may be set later
        self.is_complete = False  # by `completed`
        self.calls = Trie()
        self.reads_all = False  # of every eager call's values, since one has needed a repair for its dtypes
        self._failed: Cache[Plan] = Cache()
        self.variants: Cache[ConfiguredOp] = Cache()
        # For each func attr, its functions as they were traced. This is no cache: a trace holds the Python values
        # that the function read then, so it lasts as long as any builder has that function.
        self.traces: dict[str, dict[Any, Any]] = {}

    def with_attrs(self, names: tuple[str, ...], values: Sequence[Any]) -> "ConfiguredOp":
        """The same op with more attrs set. The values are checked the first time that they are seen."""
        key = (names, *map(attr_values.token, values))
        configured = self.variants.get(key)
        if configured is None:
            configured = ConfiguredOp(self.binder, self.style, self._merged(names, values))
            configured.traces = self.traces | {name: {} for name in names if self.spec.attrs[name].kind == "func"}
            if self.style.derives:
                configured._retype(self.originals | dict(zip(names, values)))
            if attr_values.UNKEYED not in key:
                self.variants.keep(key, configured, attr_values.weight(configured.attrs))
        return configured

    def completed(self, attrs: dict[str, Any]) -> "ConfiguredOp":
        """The same op with the attrs, in normal form, that were worked out for a call."""
        key = tuple(attrs.items())
        if (configured := self.variants.get(key)) is None:
            configured = ConfiguredOp(self.binder, self.style, self.attrs | attrs)
            configured.is_complete = True
            if tf.executing_eagerly() or not attr_values.functions(self.spec, attrs):  # else they may hold a graph
                self.variants.keep(key, configured, attr_values.weight(configured.attrs))
        return configured

    @property
    def is_pending(self) -> bool:
        """Whether some attrs must still be worked out from each call's values."""
        if self.is_complete or not self.style.derives:
            return False
        if records.of(self.spec.name).builders.elements or makes_dataset(self.spec):
            return True
        return any(map(attr_values.is_plain, attr_values.functions(self.spec, self.attrs)))

    def start_reading_all(self) -> None:
        """Drops the cached calls, which are found without their dtypes."""
        with _cache.lock:
            self.calls.clear()
            self.reads_all = True

    def sorted(self, args: tuple[Any, ...], kwargs: dict[str, Any], parts: Container[Any] = ()) -> Arguments:
        """Checks the names of a call's arguments, and the values of its attrs.

        `parts` has the inputs that were taken out of a group, whose types the look-up of the call has not seen.
        """
        binding = self.binder.bind(len(args), [keyword for keyword in kwargs if keyword not in OPTIONS])
        values = [*args, *kwargs.values()]
        places = [*range(len(args)), *(at for at, keyword in enumerate(kwargs, len(args)) if keyword not in OPTIONS)]
        attrs = self._merged(binding.attr_names, pick(values, pick(places, binding.attrs)))
        positions, by_place = pick(places, binding.inputs), dict(zip(places, binding.parameters))
        parameters = [by_place.get(place) for place in range(len(values))]
        kinds = [object if parameter in parts else type(value) for parameter, value in zip(parameters, values)]
        inputs = pick(values, positions)
        signature = tokens.signature(self.spec, inputs)
        return Arguments(values, kinds, parameters, positions, inputs, signature, attrs)

    def exact_plan(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Plan:
        """Checks an eager call that has failed. A program that catches errors may do so in a loop."""
        given = self.sorted(args, kwargs)
        key = given.signature, tuple(given.attrs.items())
        if (checked := self._failed.get(key)) is None:
            checked = plan.make(self.spec, given.attrs, given.signature, given.inputs, self.style, graph=False)
            if given.can_be_kept:
                self._failed.keep(key, checked, checked.weight)
        return checked

    def _merged(self, names: Sequence[str], values: Sequence[Any]) -> dict[str, Any]:
        """The attrs that are set and these, checked and in normal form."""
        spec, style, attrs = self.spec, self.style, dict(self.attrs)
        for name, value in zip(names, values):
            attr = spec.attrs[name]
            # None unsets an attr. For a required shape attr, it means a shape of unknown rank.
            if value is not None or (attr.default is None and (attr.type == "shape" or not style.none_unsets)):
                attrs[name] = attr_values.normalise(spec, attr, value, style.attr_readers)
                attr_values.check_known(spec, attr, attrs[name])
            elif style.none_unsets:
                attrs.pop(name, None)
        return {name: attrs[name] for name in spec.attrs if name in attrs}

    def _retype(self, given: dict[str, Any]) -> None:
        """Gives each tensor attr the dtype that another attr sets, from the value as it was given."""
        for name, type_attr in records.of(self.spec.name).builders.typed_by.items():
            if name not in self.attrs:
                continue
            self.originals[name] = value = copy.deepcopy(given[name])
            dtype = self.attrs.get(type_attr)
            if dtype is None or _tf.TensorProto.FromString(self.attrs[name]).dtype == dtype.as_datatype_enum:
                continue
            try:
                plain = tf.make_ndarray(value) if isinstance(value, _tf.TensorProto) else value
                proto = tf.make_tensor_proto(plain.tolist() if isinstance(plain, np.ndarray) else plain, dtype)
                if dtype.is_integer and not np.array_equal(tf.make_ndarray(proto), plain):
                    raise OverflowError
            except tokens.CONVERSION_FAILURES:
                shown = _text.brief(plain)
                raise DTypeError(f"{self.spec.name}: '{name}' is {shown}, but '{type_attr}' is {dtype.name}.") from None
            self.attrs[name] = attr_values.EXACT["tensor"](proto)
