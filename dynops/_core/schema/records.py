"""One record for each op, of all that its OpDef cannot say, with a part for each job.

Inputs and attrs go by their names in the OpDef. `_api/library.py` adds to records, for `_oplib/` and for users.
"""

import dataclasses
import enum
import importlib
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import tensorflow as tf

from dynops._oplib.scripts.example import Example
from dynops._repairs.terms.term import Operator, Requirement, Term


class Relation(NamedTuple):
    """Things of one length: an int attr's value, the length of a list, the number of elements in a tensor."""

    names: tuple[str, ...]
    spare: str = ""  # the one whose further entries TensorFlow ignores, so that raw_ops must too


class Strings(NamedTuple):
    """The values of a string attr that the kernel knows."""

    values: tuple[str, ...]
    any_case: bool = False


class Cause(NamedTuple):
    """Why dynops stands in for TensorFlow, as a program is told."""

    text: str
    fails: bool = False  # TensorFlow would raise, die or hang. Otherwise it would give other numbers.
    is_certain: bool = True


class InPrograms(enum.Enum):
    """When a program's graph gets a repair, under `install`. A builder's gets it unless it is known to be needless."""

    ON_EVIDENCE = "if it is known to be needed"
    ON_SUSPICION = "unless it is known to be needless"
    IN_GRADIENTS = "on suspicion in a backward graph, and on evidence in a forward one"
    WHEN_READ = "on evidence, once a node reads an output that it mends"
    NEVER = "it only guards against a crash, or mends an output that has no meaning"


@dataclasses.dataclass(frozen=True, eq=False)
class Fallback:
    """A function of other ops that runs in place of a kernel. `_dispatch/adapter.py` makes one."""

    function: Callable[..., Any]
    body: Callable[..., list[tf.Tensor]]  # from a node and its flat inputs to its flat outputs
    requires: tuple[Requirement, ...] = ()  # the body checks them itself, so they hold in upgraded models too
    unchecked_body: Callable[..., list[tf.Tensor]] | None = None  # for eager calls, which are checked beforehand
    also_refuses: tuple[Requirement, ...] = ()  # what its function checks in other words, so a model can be judged
    when: Term | None = None  # the calls that take it, if it is conditional
    cause: Cause | None = None  # of a conditional one; None if nothing that a program reads would change
    in_programs: InPrograms = InPrograms.ON_EVIDENCE
    of_sparse: bool = False  # no sparse tensor in order needs it, so a graph spares those that an op is known to give
    # Its body also takes `inner`, which runs a node as if there were no such fallback. It is right for any call.
    wraps: bool = False
    compiles: bool = True  # under XLA, as far as we know
    has_gradient: bool = True  # from its float inputs to its float outputs, as far as we know
    infers_shapes: bool = True  # by the op's shape function, in a graph
    unstorable: str = ""  # why no stored model can hold it
    is_final: bool = False  # another fallback for the op is an error, and does not replace it


@dataclasses.dataclass(frozen=True)
class Checks:
    """What a call must keep to."""

    requirements: tuple[Requirement, ...] = ()
    relations: tuple[Relation, ...] = ()
    strings: Mapping[str, Strings] = dataclasses.field(default_factory=dict)
    ordered_outputs: tuple[str, ...] = ()  # the indices and shapes of sparse tensors, always valid and in order

    def names_read(self, by: Operator | None = None) -> set[str]:
        """The inputs and attrs that the requirements and relations speak of; or only those that one operator reads."""
        leaves = [leaf for requirement in self.requirements for leaf in requirement.term.leaves()]
        if by is not None:
            return {leaf.operands[0] for leaf in leaves if leaf.operator is by}
        return {leaf.operands[0] for leaf in leaves}.union(*(relation.names for relation in self.relations))


@dataclasses.dataclass(frozen=True, eq=False)
class Correction:
    """What puts a kernel's outputs right. Right ones stay as they are, so it runs unless `when` is known to fail."""

    function: Callable[..., Mapping[str, tf.Tensor]]  # from a KernelCall to the outputs that it replaces, by name
    when: Term | None = None
    in_graphs: bool = False  # eager calls are right, and are spared
    cause: Cause | None = None  # None if programs seldom read what it changes
    in_programs: InPrograms = InPrograms.ON_EVIDENCE
    outputs: tuple[str, ...] = ()  # those that it replaces, for WHEN_READ


class Registered(enum.Enum):
    """What TensorFlow's own gradient does, if the op has one, where one of ours takes its place."""

    RIGHT = "ours is the same formula, through backward ops that dynops mends; `install` mends them in TensorFlow's"
    FIRST_ORDER = "it is right, but has no gradient in turn"
    WRONG = "it gives None, or other numbers than the derivative"
    RAISES = "it raises an error"


@dataclasses.dataclass(frozen=True, eq=False)
class Gradient:
    """In place of the registered one, from some outputs to some inputs. The first that covers a pair counts."""

    # From a KernelCall and the gradient of each flat output, or None, to the gradients of inputs by name.
    function: Callable[..., Mapping[str, Any]]
    inputs: tuple[str, ...] = ()  # all, if empty
    outputs: tuple[str, ...] = ()
    when: Term | None = None  # of attrs alone
    # From the same arguments as `function`: whether this call needs it, or None if a graph does not tell.
    is_needed: Callable[..., bool | None] | None = None
    registered: Registered = Registered.WRONG
    why: str = "TensorFlow's gradient for it is wrong or missing."
    refuses: bool = False  # it only raises. A program keeps TensorFlow's, since it may have run with that.
    # What runs in the kernel's place under an eager tape, from a node and its flat inputs, for the tape to follow.
    on_eager_tapes: Callable[..., list[tf.Tensor]] | None = None


class Layout(NamedTuple):
    """How `data_format` orders an op's arguments. Those not named here, and its first output, are images."""

    vectors: tuple[str, ...] = ()  # of sizes, one for each axis
    others: tuple[str, ...] = ()  # that it does not touch; "output" for the first output
    forward: str = ""  # the op that makes its second input from its first; oneDNN runs it only beside that one
    unless: str = ""  # a flag with which every kernel takes channels first


class Convolution(NamedTuple):
    """The inputs that are its image and its filter, or their sizes."""

    image: str = "input"
    filter: str = "filter"
    forward: str = ""  # for a backprop: the op whose gradient it is
    is_depthwise: bool = False
    dilates_at: tuple[int, ...] = ()  # the ranks at which every kernel takes dilations
    groups_alone: bool = False  # every kernel takes groups, until the node is fused with the next
    swaps_dilations: bool = False  # its shape function mixes up the last two


@dataclasses.dataclass(frozen=True)
class Running:
    """How a call runs."""

    fallback: Fallback | None = None  # for a kernel that is missing, under XLA too
    conditional_fallbacks: tuple[Fallback, ...] = ()  # for calls that the kernel gets wrong
    corrections: tuple[Correction, ...] = ()
    gradients: tuple[Gradient, ...] = ()
    unkept: tuple[str, ...] = ()  # inputs and outputs that neither those nor TensorFlow's read, so a tape drops them
    is_declared_flat: bool = False  # TensorFlow itself registers None as its gradient
    layout: Layout | None = None  # if some kernels take only channels last
    convolution: Convolution | None = None
    lacks_halves: bool = False  # a call has shown that float16 or bfloat16 must run through float32
    family: tuple[str, ...] = ()  # ops that share a resource: all use their fallbacks if any must
    has_noop_kernels: bool = False  # which do nothing, and are there for oneDNN to replace
    unusable: str = ""  # why its kernel serves no call
    needs_onednn: bool = False  # without oneDNN, it has such kernels
    # The type attr of an input that is only converted, with that of the result. A Python float keeps all its digits.
    converts: Mapping[str, str] = dataclasses.field(default_factory=dict)
    writes_to_input: bool = False  # though it is no ref, so the kernel must not be lent an array
    initializes: str = ""  # the input that is an iterator, which goes on to read the op's dataset
    reads_only_shapes: bool = False  # so its results have no gradient to lose
    is_stop: bool = False  # a program calls it to end a gradient
    waits: bool = False  # for what another thread may bring, so a call that never returns is no fault

    @property
    def is_plain(self) -> bool:
        """Whether the kernel and its registered gradient serve every call."""
        return self.is_kernel_alone and not self.gradients

    @property
    def is_kernel_alone(self) -> bool:
        """Whether the kernel gives every call's results."""
        return not any((self.fallback, self.conditional_fallbacks, self.corrections, self.layout, self.lacks_halves))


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

    purpose: str = ""  # read it with `purpose`
    replacement: str | None = None  # the op to use instead, where the OpDef names none or a wrong one; "" for none
    gradient: str = ""  # its state, where TensorFlow's registry misleads
    notes: tuple[str, ...] = ()
    flaws: tuple[Flaw, ...] = ()
    attrs_as_inputs: tuple[AttrAsInput, ...] = ()
    examples: tuple[Example, ...] = ()  # read them with `examples`


@dataclasses.dataclass(frozen=True)
class Layers:
    """The op in a Keras layer."""

    is_contained: bool = False  # it touches nothing but its tensors, in spite of its strings or its state
    harmless: Mapping[str, str] = dataclasses.field(default_factory=dict)  # as long as these attrs match these patterns
    shapes_follow: bool = False  # the dense shapes of its sparse outputs follow from those of its inputs


class Origin(NamedTuple):
    """Where some ops that TensorFlow does not register come from."""

    pattern: str = ""  # that their names begin with
    advice: str = ""
    only_trains: bool = False


class Record(NamedTuple):
    checks: Checks = Checks()
    running: Running = Running()
    builders: Builders = Builders()
    docs: Docs = Docs()
    layers: Layers = Layers()


Part = Checks | Running | Builders | Docs | Layers
P = TypeVar("P", bound=Part)

_EMPTY = Record()
_records: dict[str, Record] = {}
origins: list[Origin] = []
_lock = threading.Lock()
_is_loaded = _has_examples = False
_purposes_added = 0


def of(op: str) -> Record:
    """An op's record. An import that was interrupted is made again, to the same end, since no fact is held twice."""
    global _is_loaded
    if not _is_loaded:
        importlib.import_module("dynops._oplib.facts")  # by name, since it imports the machinery
        _is_loaded = True
    return _records.get(op, _EMPTY)


def has(op: str) -> bool:
    return of(op) is not _EMPTY


def examples(op: str) -> tuple[Example, ...]:
    """An op's examples, ours before those of users. No call needs them, so they are loaded apart."""
    return tuple(sorted(_docs(op).examples, key=lambda example: not example.is_built_in))


def purpose(op: str) -> str:
    return _docs(op).purpose


def purposes_added() -> int:
    """A number that changes whenever a purpose does."""
    _docs("")
    return _purposes_added


def _docs(op: str) -> Docs:
    global _has_examples
    if not _has_examples:
        importlib.import_module("dynops._oplib.examples")
        _has_examples = True
    return of(op).docs


def origin(op: str) -> Origin:
    of(op)
    return next((found for found in origins if re.match(found.pattern, op)), Origin())


def add(op: str, part: Part) -> None:
    """Replaces the op's record by one that also has what the part says."""
    global _purposes_added
    name = type(part).__name__.lower()
    with _lock:
        record = _records.get(op, _EMPTY)
        _records[op] = record._replace(**{name: _merged(getattr(record, name), part, getattr(_EMPTY, name))})
        _purposes_added += isinstance(part, Docs) and bool(part.purpose)


def _merged(old: P, new: P, blank: P) -> P:
    """Tuples and mappings are extended, and other fields are set."""
    changes: dict[str, Any] = {}
    for name, value in vars(new).items():
        if value != getattr(blank, name):
            known = getattr(old, name)
            merged = tuple(dict.fromkeys(known + value)) if type(known) is tuple else value
            changes[name] = known | value if type(known) is dict else merged
    return dataclasses.replace(old, **changes)
