"""The checks that depend on no tensor's contents or shape: a signature in, a plan or an error out."""

import collections
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from dynops import _attrs, _dtypes, _kernels, _rules, _spec, _text, _values
from dynops._dtypes import Member, Policy
from dynops._errors import ArityError, AttrError, DTypeError
from dynops._spec import Arg, Attr, Span, Spec
from dynops._values import Signature, Token

MAX_OUTPUTS = 1_000_000


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """A call that passed the checks. It holds no tensor, so it serves every call with its signature."""

    spec: Spec
    attrs: dict[str, Any]  # all of them, in normal form
    tokens: list[Token]  # of each flat input
    dtypes: list[tf.DType]  # that each flat input takes
    inputs: tuple[Span, ...]
    outputs: tuple[Span, ...]
    sizes: tuple[_rules.Size, ...]

    @functools.cached_property
    def output_dtypes(self) -> list[tf.DType]:
        return _spec.flat_dtypes(self.spec.outputs, self.attrs)

    @functools.cached_property
    def protos(self) -> dict[str, Any]:
        return {name: _attrs.to_proto(self.spec.attrs[name], value) for name, value in self.attrs.items()}

    @functools.cached_property
    def implied(self) -> set[str]:
        """The type attrs that TensorFlow can read off an input tensor."""
        return {member.arg.type_attr for member in self.members}

    @functools.cached_property
    def essential_attrs(self) -> list[str]:
        """All attrs but those at their defaults, which TensorFlow fills in faster than it takes them.

        It does so too late for attrs that size a list or choose a kernel, so those are always here.
        """
        sizing = {arg.number_attr for arg in (*self.spec.inputs, *self.spec.outputs)}
        attrs = self.spec.attrs.items()
        return [n for n, a in attrs if a.kind == "type" or n in sizing or self.protos[n] != a.default]

    @functools.cached_property
    def node_attrs(self) -> dict[str, Any]:
        """The least from which a graph makes the whole node."""
        return {name: self.protos[name] for name in self.essential_attrs if name not in self.implied}

    @functools.cached_property
    def members(self) -> list[Member]:
        """Each flat input, with the argument that it belongs to."""
        return _members(self.spec, _spec.group(self.inputs, self.tokens))

    @property
    def weight(self) -> int:
        """The total length of the lists here, for the cache."""
        return len(self.tokens) + len(self.output_dtypes) + _attrs.weight(self.attrs)


def make(
    spec: Spec,
    given: Mapping[str, Any],
    signature: Signature,
    inputs: Sequence[Any],
    strict: bool,
    graph: bool,
) -> Plan:
    """Checks a call. `given` has the attrs that the caller set; `inputs` serves only to word errors."""
    for arg, found, value in zip(spec.inputs, signature, inputs):
        _check_form(spec, arg, found, value)
    members = _members(spec, signature)
    tokens = [member.token for member in members]
    policy = Policy(strict, not graph and _dtypes.takes_fast_path(tokens), graph)
    lists = {arg.name: len(found) for arg, found in zip(spec.inputs, signature) if isinstance(found, tuple)}

    attrs = dict(given)
    for attr in spec.attrs.values():
        if tied := [arg for arg in spec.inputs if attr.name in (arg.number_attr, arg.type_list_attr)]:
            length = _common_length(spec, attr, tied, lists, given.get(attr.name))
            if attr.kind == "int":
                attrs[attr.name] = length
            elif not length:
                attrs[attr.name] = ()
    attrs |= _infer_dtypes(spec, members, given, policy)
    _complete(spec, attrs, _rules.derivable(spec) if strict else set())
    sizes = _rules.apply(spec, attrs, lists)
    attrs = {name: attrs[name] for name in spec.attrs}

    if (total := sum(_spec.length(arg, attrs) for arg in spec.outputs)) > MAX_OUTPUTS:
        names = _text.listing([repr(arg.number_attr) for arg in spec.outputs if arg.number_attr], "and")
        raise AttrError(f"{spec.name}: {names} would give {total:,} outputs; the limit is {MAX_OUTPUTS:,}.")
    dtypes = [dtype.base_dtype for dtype in _spec.flat_dtypes(spec.inputs, attrs)]
    return Plan(spec, attrs, tokens, dtypes, _spec.spans(spec.inputs, attrs), _spec.spans(spec.outputs, attrs), sizes)


def _members(spec: Spec, grouped: Sequence[Any]) -> list[Member]:
    return [
        Member(arg, position, token)
        for arg, tokens in zip(spec.inputs, grouped)
        for position, token in enumerate(tokens if arg.is_list else [tokens])
    ]


def _check_form(spec: Spec, arg: Arg, tokens: Any, value: Any) -> None:
    if arg.is_list and not isinstance(tokens, tuple):
        raise ArityError(
            f"{spec.name}: '{arg.keyword}' must be a list of tensors, not one {type(value).__name__}. "
            "Put a single tensor in a list, or split it with tf.unstack."
        )
    for position, (token, item) in enumerate(zip(tokens, value) if arg.is_list else [(tokens, value)]):
        if token == _values.UNKNOWN:
            label = Member(arg, position, token).label
            got = _text.brief(item) if isinstance(item, list | tuple | None) else f"a {type(item).__name__}"
            raise DTypeError(f"{spec.name}: {label} must be a tensor or convert to one, but is {got}.")
        if arg.is_ref and not tf.as_dtype(token & _values.DTYPE)._is_ref_dtype:
            other = _kernels.replacement(spec)
            raise DTypeError(
                f"{spec.name}: {Member(arg, position, token).label} must be a ref, such as the output of VariableV2."
                + (f" For a tf.Variable or a resource, use {other}." if other else "")
            )


def _common_length(spec: Spec, attr: Attr, tied: list[Arg], lists: Mapping[str, int], given: Any) -> int:
    """The length of the list inputs that a number attr or a type list ties."""
    first, *others = tied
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


def _infer_dtypes(spec: Spec, members: list[Member], given: Mapping[str, Any], policy: Policy) -> dict[str, Any]:
    shared = collections.defaultdict(list)  # by attr and, in a type list, position
    for member in members:
        if member.arg.type_list_attr:
            shared[member.arg.type_list_attr, member.position].append(member)
        elif member.arg.type_attr:
            shared[member.arg.type_attr, 0].append(member)
        else:
            _dtypes.check_fixed(spec, member, policy.strict)

    found = collections.defaultdict(list)
    for (name, position), group in shared.items():
        attr, fixed = spec.attrs[name], given.get(name)
        fixed = fixed[position] if attr.is_list and fixed else fixed
        found[name].append(_dtypes.resolve(spec, attr, group, fixed, policy))
    return {name: tuple(dtypes) if spec.attrs[name].is_list else dtypes[0] for name, dtypes in found.items()}


def _complete(spec: Spec, attrs: dict[str, Any], derived: set[str]) -> None:
    """Adds the defaults."""
    for name, attr in spec.attrs.items():
        if name in attrs or name in derived:
            continue
        if attr.default is not None:
            attrs[name] = _attrs.from_proto(attr, attr.default)
        elif attr.inferred:
            empty = next(arg.keyword for arg in spec.inputs if arg.type_attr == name)
            raise DTypeError(f"{spec.name}: '{empty}' is empty, so {name} cannot be inferred; set it on a builder.")
        else:
            raise AttrError(f"{spec.name}: attr '{attr.keyword}' ({attr.type}) has no default and is not set.")
