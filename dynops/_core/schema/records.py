"""One record for each op, of all that its OpDef cannot say. Inputs and attrs go by their names in the OpDef."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from dynops._core import hook


class Relation(NamedTuple):
    """Things of one length: an int attr's value, the length of a list, the number of elements in a tensor."""

    names: tuple[str, ...]
    spare: str = ""  # the one whose further entries TensorFlow ignores, so that raw_ops must too


class Strings(NamedTuple):
    """The values of a string attr that the kernel knows."""

    values: tuple[str, ...]
    any_case: bool = False


@dataclasses.dataclass(frozen=True)
class Checks:
    """What the attrs and the lengths of a call must keep to."""

    relations: tuple[Relation, ...] = ()
    strings: Mapping[str, Strings] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Running:
    """What its kernels do."""

    has_noop_kernels: bool = False  # which do nothing, and are there for oneDNN to replace
    unusable: str = ""  # why its kernel serves no call
    needs_onednn: bool = False  # without oneDNN, it has such kernels
    # The type attr of an input that is only converted, with that of the result. A Python float keeps all its digits.
    converts: Mapping[str, str] = dataclasses.field(default_factory=dict)
    writes_to_input: bool = False  # though it is no ref, so the kernel must not be lent an array
    initializes: str = ""  # the input that is an iterator, which goes on to read the op's dataset
    reads_only_shapes: bool = False  # so its results have no gradient to lose
    shapes_follow: bool = False  # the dense shapes of its sparse outputs follow from those of its inputs
    is_stop: bool = False  # a program calls it to end a gradient
    # From a plan, its flat inputs and the kernel's message, to a better message. Only a failed eager call comes here.
    explains: Callable[[Any, Any, str], str] | None = None
    waits: bool = False  # for what another thread may bring, so a call that never returns is no fault


class Repeated(NamedTuple):
    """The default of an input: one value for each entry of a list attr."""

    value: Any
    attr: str


class Callee(NamedTuple):
    """How the function in a func attr is called."""

    inputs: str  # the list input that it is called with, to which its captures are added; "" for none
    output_types: str = ""  # the type list that its results must have
    leading: Callable[[Any], Any] | None = None  # from a PendingCall to the specs of the arguments before those
    feeds: str = ""  # the list input, or the func attr, whose place its first results take in the next step
    gives: tf.DType | None = None  # if it returns a Python number


@dataclasses.dataclass(frozen=True)
class Builders:
    """What builders work out."""

    optional: Mapping[str, object] = dataclasses.field(default_factory=dict)  # inputs and attrs, with their defaults
    fillers: Mapping[str, tf.DType] = dataclasses.field(default_factory=dict)  # for each entry of an unset list attr
    typed_by: Mapping[str, str] = dataclasses.field(default_factory=dict)  # a tensor attr's type attr
    callees: Mapping[str, Callee] = dataclasses.field(default_factory=dict)
    elements: Callable[[Any], Any] | None = None  # from a PendingCall to the spec of its dataset's elements
    splits_rows: str = ""  # the dataset input whose elements the op takes apart along their first axis
    # Groups of an Inst that the names do not tell, each with its parts in a layout's order. A part may be an input.
    output_groups: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    batch: str = ""  # if this input is a scalar, ragged outputs have no outer dimension


class AttrAsInput(NamedTuple):
    """Another op, which takes an attr as an input."""

    attr: str
    op: str
    input: str


class Flaw(NamedTuple):
    """One of TensorFlow's own, which explains opcheck's findings of a kind."""

    kind: str
    argument: str | None  # None for any
    text: str


@dataclasses.dataclass(frozen=True)
class Docs:
    """What a person is told."""

    replacement: str | None = None  # the op to use instead, where the OpDef names none or a wrong one; "" for none
    gradient: str = ""  # its state, where TensorFlow's registry misleads
    notes: tuple[str, ...] = ()
    flaws: tuple[Flaw, ...] = ()
    # No call needs the others, so read them through `docs`.
    purpose: str = ""
    examples: tuple[Any, ...] = ()  # each has a `text`
    attrs_as_inputs: tuple[AttrAsInput, ...] = ()
    origin: str = ""  # of an op that is not registered


class Record(NamedTuple):
    repairs: hook.OpRepairs
    checks: Checks = Checks()
    running: Running = Running()
    builders: Builders = Builders()
    docs: Docs = Docs()


def of(op: str) -> Record:
    return hook.record_of(op, False)


def docs(op: str) -> Docs:
    """With the examples, which take a while to load."""
    return hook.record_of(op, True).docs
