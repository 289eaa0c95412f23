"""One record for each op, of all that its OpDef cannot say. `_oplib/` fills them, a family at a time."""

import dataclasses
import importlib
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from dynops._schema.term import Requirement, Term

_LIBRARY = "dynops._oplib"


class Relation(NamedTuple):
    """Things of one length: an int attr's value, the length of a list, the number of elements in a tensor."""

    names: tuple[str, ...]
    spare: str = ""  # the one whose further entries TensorFlow ignores, so that raw_ops must too


class Strings(NamedTuple):
    """The values of a string attr that the kernel knows."""

    values: tuple[str, ...]
    any_case: bool = False


class Repeated(NamedTuple):
    """The default of an input: one value for each entry of a list attr."""

    value: Any
    attr: str


class Callee(NamedTuple):
    """The list input that a func attr is called with, and the type list that its results must have."""

    inputs: str
    output_types: str = ""


class Twin(NamedTuple):
    """Another op, which takes an attr as an input."""

    attr: str
    op: str
    input: str


class Layout(NamedTuple):
    """How `data_format` orders an op's arguments. Those not named here are images in that format."""

    vectors: tuple[str, ...] = ()  # of sizes, one for each axis
    others: tuple[str, ...] = ()  # that it does not touch; "output" for the output


@dataclasses.dataclass
class OpRules:
    """What we know of one op. Inputs and attrs go by their names in the OpDef."""

    requirements: tuple[Requirement, ...] = ()
    relations: tuple[Relation, ...] = ()
    strings: dict[str, Strings] = dataclasses.field(default_factory=dict)
    writes_to_input: bool = False  # though it is no ref, so the kernel must not be lent an array

    # What builders work out.
    optional: dict[str, Any] = dataclasses.field(default_factory=dict)  # inputs and attrs, with their defaults
    fillers: dict[str, Any] = dataclasses.field(default_factory=dict)  # for each entry of an unset list attr
    typed_by: dict[str, str] = dataclasses.field(default_factory=dict)  # a tensor attr's type attr
    callees: dict[str, Callee] = dataclasses.field(default_factory=dict)
    batch: str = ""  # if this input is a scalar, ragged outputs have no outer dimension

    # Substitutes, from `_dispatch/substitute.py`.
    fallback: Any = None  # for a kernel that is missing
    detour: Any = None  # for calls that the kernel gets wrong
    family: tuple[str, ...] = ()  # ops that share a resource: all use their fallbacks if any must

    has_hollow_kernels: bool = False  # which do nothing, and are there for oneDNN to replace

    replacement: str | None = None  # where the OpDef names none, or a wrong one; "" for none at all
    notes: tuple[str, ...] = ()
    twins: tuple[Twin, ...] = ()

    # In Keras layers.
    is_contained: bool = False  # it touches nothing but its tensors, in spite of its strings or its state
    harmless: dict[str, str] = dataclasses.field(default_factory=dict)  # as long as these attrs match these patterns
    shapes_follow: bool = False  # the dense shapes of its sparse outputs follow from those of its inputs

    # In stored models.
    equivalent: Any = None  # for an op that is gone: a Substitute, or the name of an op with the same arguments
    op_def: str = ""  # as text, for such an op that TensorFlow does not even register
    layout: Any = None  # a Layout, if some kernels take only channels last
    is_rewritten: bool = False  # before placement, so it needs no kernel
    opens_frame: bool = False  # of a v1 loop or branch
    needs_python: bool = False
    must_be_fed: bool = False
    reads_files: bool = False
    restored_keys: int = 0  # the position of the input that names what it reads from a checkpoint
    device_names: str = ""  # the attr that lists devices, if it gives the position of the one that it runs on

    def names_read(self) -> set[str]:
        """The inputs and attrs that its requirements and relations speak of."""
        leaves = (leaf for requirement in self.requirements for leaf in requirement.term.leaves())
        return {leaf.operands[0] for leaf in leaves}.union(*(relation.names for relation in self.relations))


_EMPTY = OpRules()
_records: dict[str, OpRules] = {}
_loaded: set[str] = set()


def of(op: str, topic: str = "") -> OpRules:
    """An op's record, after loading its families, and the module for a topic. It must not be changed.

    An import that was interrupted is made again, to the same end, since a record holds no fact twice.
    """
    if op not in _loaded:
        for family in families(op):
            importlib.import_module(f"{_LIBRARY}.{family}")
        _loaded.add(op)
    if topic:
        importlib.import_module(f"{_LIBRARY}.{topic}")
    return _records.get(op, _EMPTY)


def families(op: str) -> list[str]:
    # By name, because the library imports the machinery and not the other way round.
    patterns = importlib.import_module(_LIBRARY).FAMILIES
    return [family for family, pattern in patterns.items() if re.search(pattern, op)]


class Entry:
    """Adds to the records of some ops, which this TensorFlow need not have. Each method returns the entry."""

    def __init__(self, ops: Iterable[str]) -> None:
        self.ops = tuple(ops)
        self.records = [_records.setdefault(op, OpRules()) for op in self.ops]

    def set(self, **fields: Any) -> "Entry":
        """Sets plain fields, and extends those that are tuples or dicts."""
        for record in self.records:
            for name, value in fields.items():
                old = getattr(record, name)
                merged = tuple(dict.fromkeys(old + value)) if type(old) is tuple else value
                setattr(record, name, old | value if type(old) is dict else merged)
        return self

    def require(self, *terms: Term, **options: Any) -> "Entry":
        """The options are the other fields of `Requirement`."""
        return self.set(requirements=tuple(Requirement(term, **options) for term in terms))

    def same_length(self, *lines: str, spare: str = "") -> "Entry":
        """Each line names the members of one relation."""
        return self.set(relations=tuple(Relation(tuple(line.split()), spare) for line in lines))

    def allow(self, attr: str, *values: str, any_case: bool = False) -> "Entry":
        return self.set(strings={attr: Strings(values, any_case)})

    def twin(self, op: str, *attrs: str, **renamed: str) -> "Entry":
        """`op` takes these attrs as inputs, under the same names or under other ones."""
        return self.set(twins=tuple(Twin(attr, op, name) for attr, name in (*zip(attrs, attrs), *renamed.items())))

    def note(self, text: str) -> "Entry":
        return self.set(notes=(text,))


def rules(*ops: str) -> Entry:
    """The entry for some ops. A string may name several, with spaces between them."""
    return Entry(op for names in ops for op in names.split())
