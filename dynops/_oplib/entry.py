"""`dynops.library` as this folder uses it: with the parts of a record that are not public, and for any TensorFlow."""

from collections.abc import Callable
from typing import Any

from dynops._core._errors import CheckError
from dynops._core._tf import F
from dynops._core.schema import records, registry
from dynops._core.schema.records import AttrAsInput, Checks, Correction, Docs, Fallback, Flaw, Part, Running
from dynops._core.schema.spec import Spec
from dynops._oplib.additions import Entry, relation
from dynops._repairs.fallbacks import as_fallback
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
        return self.add(
            Docs(
                attrs_as_inputs=tuple(
                    AttrAsInput(attr, op, name) for attr, name in (*zip(attrs, attrs), *renamed.items())
                )
            )
        )

    def flaw(self, findings: str, text: str) -> "OwnEntry":
        """A note on what opcheck finds and no requirement can end, once `tf.raw_ops` alone has shown it too.

        `findings` is their kind, then any arguments to which they are confined, with spaces between.
        """
        kind, *arguments = findings.split()
        return self.add(Docs(flaws=tuple(Flaw(kind, name, text) for name in arguments) or (Flaw(kind, None, text),)))

    def add(self, *parts: Part) -> "OwnEntry":
        """These need no OpDef, so they serve for ops that are gone too."""
        for op in self._ops:
            for part in parts:
                records.add(op, part)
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
                records.add(op, part_for(spec))
            except CheckError as error:
                misfits.append(str(error))
        return self


def library(*ops: str) -> OwnEntry:
    """A string may name several ops, with spaces between them."""
    return OwnEntry([op for names in ops for op in names.split()])


def fallback_for(op: str, **options: Any) -> Callable[[F], F]:
    """Enters the decorated function in an op's record. With `when`, it serves the calls for which that holds."""

    def enter(function: F) -> F:
        made = as_fallback(op, function, **options)
        library(op).add(Running(conditional_fallbacks=(made,)) if "when" in options else Running(fallback=made))
        return function

    return enter


def correction_for(ops: str, when: Term | None = None, **options: Any) -> Callable[[F], F]:
    """The decorated function takes a KernelCall, and gives the outputs that it puts right, by name."""

    def enter(function: F) -> F:
        library(ops).add(Running(corrections=(Correction(function, when, **options),)))
        return function

    return enter


def wrapper_for(ops: str, when: Term, **options: Any) -> Callable[[F], F]:
    """A conditional fallback that steers the kernel. The function takes a node, its flat inputs and `inner`."""

    def enter(function: F) -> F:
        library(ops).add(
            Running(conditional_fallbacks=(Fallback(function, function, when=when, wraps=True, **options),))
        )
        return function

    return enter
