"""The checks that depend on no tensor's contents or shape: a signature in, a plan or an error out."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from dynops._core import _text, _tf
from dynops._core._errors import ArityError, AttrError, DTypeError
from dynops._core.check import derive, dtypes, lengths, tokens
from dynops._core.check.dtypes import FlatInput, Policy
from dynops._core.check.node import Node, label
from dynops._core.check.styles import CallStyle
from dynops._core.check.tokens import Signature, Token
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import availability, groups, records
from dynops._core.schema.spec import Arg, Attr, Spec, length

MAX_OUTPUTS = 1_000_000


@dataclasses.dataclass(frozen=True, eq=False)
class Plan(Node):
    """The node of a call that passed the checks. It holds no tensor, so it serves every call with its signature."""

    style: CallStyle
    tokens: list[Token]  # of each flat input

    @property
    def weight(self) -> int:
        """The total length of the lists here, for the cache."""
        return len(self.tokens) + len(self.output_dtypes) + attr_values.weight(self.attrs)


def of_inputs(
    spec: Spec, given: Mapping[str, Any], signature: Signature, inputs: Sequence[Any], style: CallStyle, graph: bool
) -> Plan:
    """The first half of `make`: it checks the inputs, and has only the attrs that are given or follow from those."""
    for arg, found, value in zip(spec.inputs, signature, inputs):
        _check_kind(spec, arg, found, value, style)
    flat_inputs = _flat_inputs(spec, signature)
    flat = [item.token for item in flat_inputs]
    policy = Policy(style, not graph and dtypes.takes_fast_path(flat), graph)
    lists = _list_lengths(spec, signature)
    derived = derive.type_attrs(spec, given, signature) if style.derives else {}

    attrs = {name: value for name, (value, _) in derived.items()} | dict(given)
    for attr in spec.attrs.values():
        if sharing := [arg for arg in spec.inputs if attr.name in (arg.number_attr, arg.type_list_attr)]:
            count = _common_length(spec, attr, sharing, lists, given.get(attr.name))
            if attr.kind == "int":
                attrs[attr.name] = count
            elif not count:
                attrs[attr.name] = ()
    attrs |= _infer_dtypes(spec, flat_inputs, attrs, derived, policy)
    return Plan(spec, attrs, style, flat)


def make(
    spec: Spec, given: Mapping[str, Any], signature: Signature, inputs: Sequence[Any], style: CallStyle, graph: bool
) -> Plan:
    """Checks a call. `given` has the attrs that the caller set; `inputs` serves only to word errors."""
    begun = of_inputs(spec, given, signature, inputs, style, graph)
    attrs = begun.attrs
    _complete(spec, attrs, style)
    check_strings(spec, attrs)  # again, since the record may be younger than the builder
    lengths.apply(spec, attrs, _list_lengths(spec, signature), style.ignores_spare_entries)

    if (total := sum(length(arg, attrs) for arg in spec.outputs)) > MAX_OUTPUTS:
        names = _text.listing([repr(arg.number_attr) for arg in spec.outputs if arg.number_attr], "and")
        raise AttrError(f"{spec.name}: {names} would give {total:,} outputs; the limit is {MAX_OUTPUTS:,}.")
    return Plan(spec, {name: attrs[name] for name in spec.attrs}, style, begun.tokens)


def check_strings(spec: Spec, attrs: Mapping[str, Any]) -> None:
    for name in records.of(spec.name).checks.strings:
        attr_values.check_known(spec, spec.attrs[name], attrs[name])


def _list_lengths(spec: Spec, signature: Signature) -> dict[str, int]:
    return {arg.name: len(found) for arg, found in zip(spec.inputs, signature) if isinstance(found, tuple)}


def _flat_inputs(spec: Spec, grouped: Sequence[Any]) -> list[FlatInput]:
    return [
        FlatInput(arg, position, token)
        for arg, tokens in zip(spec.inputs, grouped)
        for position, token in enumerate(tokens if arg.is_list else [tokens])
    ]


def _check_kind(spec: Spec, arg: Arg, found: Any, value: Any, style: CallStyle) -> None:
    """An input is a tensor or converts to one, or is a list of such where the op takes one."""
    if arg.is_list and not isinstance(found, tuple):
        advice = _way_in(spec, arg, value) or " Put a single tensor in a list, or split it with tf.unstack."
        raise ArityError(
            f"{spec.name}: '{arg.keyword}' must be a list of tensors, not one {type(value).__name__}.{advice}"
        )
    for position, (token, item) in enumerate(zip(found, value) if arg.is_list else [(found, value)]):
        if token == tokens.UNKNOWN or (token & tokens.KIND == tokens.DATASET and not style.takes_datasets):
            got = _text.brief(item) if isinstance(item, list | tuple | None) else f"a {type(item).__name__}"
            raise DTypeError(
                f"{spec.name}: {label(arg, position)} must be a tensor or convert to one, but is {got}."
                + (_way_in(spec, arg, item) or tokens.own_refusal(item))
            )
        if arg.is_ref and not _tf.is_ref_dtype(tf.as_dtype(token & tokens.DTYPE)):
            other = availability.replacement(spec)
            raise DTypeError(
                f"{spec.name}: {label(arg, position)} must be a ref, such as the output of VariableV2."
                + (f" For a tf.Variable or a resource, use {other}." if other else "")
            )


def _way_in(spec: Spec, arg: Arg, value: Any) -> str:
    """How to give the op a value that is not a tensor, if there is a way."""
    if any(map(tokens.is_keras_tensor, value if isinstance(value, list | tuple) else [value])):
        return f" In a Keras model, use dynops.layer(ops.{spec.name}(...))."
    usable = [group for group in groups.of_inputs(spec).values() if isinstance(value, group.kind)]
    fits = [group for group in usable if arg in group.args] or usable
    if fits:
        return f" A builder takes it by the name of its group: {_text.listing(f'{g.name}=' for g in fits)}."
    return ""


def _common_length(spec: Spec, attr: Attr, sharing: list[Arg], lists: Mapping[str, int], given: Any) -> int:
    """The length of the list inputs that share a number attr or a type list."""
    first, *others = sharing
    length = lists[first.name]
    has = f"{spec.name}: '{first.keyword}' has {_text.count(length, 'tensor')}"
    for arg in others:
        if lists[arg.name] != length:
            shared = f"one for each entry of {attr.name}" if attr.is_list else attr.name
            raise ArityError(f"{has} but '{arg.keyword}' has {lists[arg.name]}; both must have {shared}.")
    if given is not None and (len(given) if attr.is_list else given) != length:
        state = f"has {_text.count(len(given), 'entry')}" if attr.is_list else f"is {given}"
        raise ArityError(f"{has} but attr '{attr.keyword}' {state}.")
    if attr.minimum is not None and length < attr.minimum:
        raise ArityError(f"{has} but needs at least {attr.minimum} ({attr.name}).")
    return length


def _infer_dtypes(
    spec: Spec,
    flat_inputs: list[FlatInput],
    settled: Mapping[str, Any],
    derived: Mapping[str, derive.Derived],
    policy: Policy,
) -> dict[str, Any]:
    shared = collections.defaultdict(list)  # by attr and, in a type list, position
    for item in flat_inputs:
        if item.arg.type_list_attr:
            shared[item.arg.type_list_attr, item.position].append(item)
        elif item.arg.type_attr:
            shared[item.arg.type_attr, 0].append(item)
        else:
            dtypes.check_fixed(spec, item, policy.style)

    found = collections.defaultdict(list)
    for (name, position), group in shared.items():
        attr, fixed = spec.attrs[name], settled.get(name)
        fixed = fixed[position] if attr.is_list and fixed else fixed
        reason = derived[name].reason if name in derived else f"attr '{attr.keyword}' is set"
        target = records.of(spec.name).running.converts.get(name)
        if fixed is None and target:
            fixed = dtypes.without_loss(group[0].token, settled.get(target))
        found[name].append(dtypes.resolve(spec, attr, group, fixed, reason, policy))
    return {name: tuple(chosen) if spec.attrs[name].is_list else chosen[0] for name, chosen in found.items()}


def _complete(spec: Spec, attrs: dict[str, Any], style: CallStyle) -> None:
    """Adds the defaults, except those of the attrs that follow from a relation."""
    later, optional = (
        (lengths.derivable(spec), records.of(spec.name).builders.optional) if style.derives else (set(), {})
    )
    for name, attr in spec.attrs.items():
        if name in attrs or name in later:
            continue
        if attr.default is not None:
            attrs[name] = attr_values.from_proto(attr, attr.default)
        elif name in optional:
            attrs[name] = optional[name]
        elif attr.inferred:
            empty = next(arg.keyword for arg in spec.inputs if arg.type_attr == name)
            raise DTypeError(f"{spec.name}: '{empty}' is empty, so {name} cannot be inferred; set it on a builder.")
        else:
            raise AttrError(f"{spec.name}: attr '{attr.keyword}' ({attr.type}) has no default and is not set.")
