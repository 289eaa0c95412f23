"""`dynops.library` as this folder uses it: with the parts of a record that are not public, and for any TensorFlow."""

from collections.abc import Callable
from typing import Any

from dynops._core._errors import CheckError
from dynops._core._tf import F
from dynops._core.schema import registry
from dynops._core.schema.records import AttrAsInput, Checks, Docs, Flaw
from dynops._core.schema.spec import Spec
from dynops._oplib import store
from dynops._oplib.additions import Entry, relation
from dynops._oplib.store import Part
from dynops._repairs import fallbacks
from dynops._repairs.chains import Correcting
from dynops._repairs.rules import Repairs, Rule, Runs
from dynops._repairs.terms.term import Term

# Another TensorFlow may lack an op or an argument, which must not stop all the others. The tests want none here.
misfits: list[str] = []


class OwnEntry(Entry):
    def __init__(self, ops: list[str]) -> None:
        self._ops = ops

    def require(self, *terms: Term, why: str, **options: Any) -> "OwnEntry":
        """The options are the other fields of `Requirement`."""
        return self._require(terms, why, **options)

    def same_length(self, *names: str, spare: str = "") -> "OwnEntry":
        return self._add(lambda spec: Checks(relations=(relation(spec, names, spare),)))

    def as_inputs_of(self, op: str, *attrs: str, **renamed: str) -> "OwnEntry":
        """`op` takes these attrs as inputs, under the same names or under other ones."""
        inputs = dict(zip(attrs, attrs)) | renamed
        return self.add(Docs(attrs_as_inputs=tuple(AttrAsInput(attr, op, name) for attr, name in inputs.items())))

    def rule(self, *rules: Rule) -> "OwnEntry":
        """Each runs within those that the ops have already."""
        return self.add(Repairs(rules=rules))

    def gives_in_order(self, outputs: str) -> "OwnEntry":
        """These outputs are the indices and shapes of sparse tensors that are valid and in order."""
        return self.add(Repairs(ordered_outputs=tuple(outputs.split())))

    def flaw(self, findings: str, text: str) -> "OwnEntry":
        """A note on what opcheck finds and no requirement can end, once `tf.raw_ops` alone has shown it too.

        `findings` is their kind, then any arguments to which they are confined, with spaces between. The kind "special"
        stands for a gradient that is wrong only at one of opcheck's special values.
        """
        kind, *arguments = findings.split()
        return self.add(Docs(flaws=tuple(Flaw(kind, name, text) for name in arguments) or (Flaw(kind, None, text),)))

    def add(self, *parts: Part) -> "OwnEntry":
        """These need no OpDef, so they serve for ops that are gone too."""
        for op in self._ops:
            for part in parts:
                store.add(op, part)
        return self

    def add_for(self, part_for: Callable[[Spec], Part]) -> "OwnEntry":
        """A part that depends on the OpDef."""
        return self._add(part_for)

    def _add(self, part_for: Callable[[Spec], Part]) -> "OwnEntry":
        for op in self._ops:
            if (spec := registry.known(op)) is None:
                misfits.append(f"There is no op {op}.")
                continue
            try:
                store.add(op, part_for(spec))
            except CheckError as error:
                misfits.append(str(error))
        return self


def library(*ops: str) -> OwnEntry:
    """A string may name several ops, with spaces between them."""
    return OwnEntry([op for names in ops for op in names.split()])


def fallback_for(op: str, **options: Any) -> Callable[[F], F]:
    """The decorated function is the whole op in other ops. The options are other fields of `Rule`, here and below."""

    def enter(function: F) -> F:
        library(op).add(Repairs(fallback=fallbacks.as_fallback(op, function, **options)))
        return function

    return enter


def instead_of(op: str, when: Term, **options: Any) -> Callable[[F], F]:
    """The decorated function is written like a fallback, and runs in the kernel's place for some calls."""
    return _entering(op, lambda function: fallbacks.instead(op, function, when=when, **options))


def around(ops: str, when: Term, **options: Any) -> Callable[[F], F]:
    """The decorated function steers the kernel. It takes a node, its flat inputs and `inner`."""
    return _entering(ops, lambda function: Rule(function, when=when, **options))


def after(ops: str, when: Term | None = None, **options: Any) -> Callable[[F], F]:
    """The decorated function takes a KernelCall, and gives the outputs that it puts right, by name."""
    return _entering(ops, lambda function: Rule(Correcting(function), Runs.AFTER, when=when, **options))


def _entering(ops: str, rule_for: Callable[[Any], Rule]) -> Callable[[F], F]:
    def enter(function: F) -> F:
        library(ops).rule(rule_for(function))
        return function

    return enter
