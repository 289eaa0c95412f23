"""`dynops.library` and `dynops.fallback`, through which anyone adds to the records of ops."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from dynops._core import _cache, _text
from dynops._core._errors import CheckError
from dynops._core._tf import F, no_autograph
from dynops._core.api.inspection import builder_of
from dynops._core.schema import groups, records, registry
from dynops._core.schema.records import Checks, Docs, Relation, Strings
from dynops._core.schema.spec import Arg, Attr, Spec
from dynops._oplib import index, store
from dynops._oplib.scripts.example import Example, written
from dynops._oplib.store import Part
from dynops._repairs import fallbacks, fitting
from dynops._repairs.rules import Repairs
from dynops._repairs.terms.term import Requirement, Term

E = TypeVar("E", bound="Entry")


class Entry:
    """Adds to the records of some ops. Each method returns the entry, and a refused one adds nothing."""

    __module__ = "dynops"

    def __init__(self, specs: Iterable[Spec]) -> None:
        self._specs = tuple(specs)

    def require(self: E, *terms: Term, why: str) -> E:
        """Adds conditions that every call must meet.

        Args:
            terms: the conditions, made of `dynops.terms`.
            why: a sentence on what would go wrong otherwise. The error and `describe` show it.

        >>> _ = dynops.library("RiscFloor").require(terms.size("x") > 0, why="The kernel reads the first element.")
        >>> dynops.describe("RiscFloor").requirements
        ("The size of 'x' must be more than 0. The kernel reads the first element.",)
        """
        return self._require(terms, why)

    def same_length(self: E, *names: str) -> E:
        """These agree: the length of a list, the value of an int attr, the number of elements in a tensor."""
        return self._add(lambda spec: Checks(relations=(relation(spec, names),)))

    def allow(self: E, attr: str, *values: str, any_case: bool = False) -> E:
        """A string attr must have one of these values. With `any_case`, upper and lower case count as the same."""

        def part(spec: Spec) -> Checks:
            strings = (found for found in spec.attrs.values() if found.kind == "string")
            name = fitting.argument(spec, attr, strings, "a string attr").name
            if not values or not all(isinstance(value, str) for value in values):
                raise CheckError(
                    f"{spec.name}: allow takes the values one by one as strings, not {_text.brief(values)}."
                )
            return Checks(strings={name: Strings(tuple(map(str.lower, values)) if any_case else values, any_case)})

        return self._add(part)

    def purpose(self: E, text: str) -> E:
        """One sentence in everyday words on what the op is for. `describe` leads with it, and `search` reads it."""

        def part(spec: Spec) -> Docs:
            index.load_docs()  # or ours would be loaded later, and replace it
            return Docs(purpose=_sentence(spec, "a purpose", text))

        return self._add(part)

    def note(self: E, text: str) -> E:
        """A sentence for `describe` and `help`."""
        return self._add(lambda spec: Docs(notes=(_sentence(spec, "a note", text),)))

    def example(self: E, /, **arguments: Any) -> E:
        """A call that works, by its inputs and attrs. The first is shown, and opcheck starts from each.

        The values are plain ones, arrays, eager tensors, sparse and ragged tensors, or variables, each of up to 10,000
        elements. For a handle, give a function from the top of an importable module, which is called to make it. For a
        func attr, give such a function itself.
        """
        index.load_docs()  # ours come first
        return self._add(lambda spec: Docs(examples=(example_of(spec, arguments),)))

    def __repr__(self) -> str:
        return f"dynops.library({', '.join(repr(spec.name) for spec in self._specs)})"

    def _require(self: E, terms: tuple[Term, ...], why: str, **options: Any) -> E:
        def part(spec: Spec) -> Repairs:
            reason = _sentence(spec, "why", why)
            fitted = (fitting.condition(spec, term) for term in terms or [None])
            return Repairs(tuple(Requirement(term, reason, **options) for term in fitted))

        return self._add(part)

    def _add(self: E, part_for: Callable[[Spec], Part]) -> E:
        parts = [(spec.name, part_for(spec)) for spec in self._specs]
        try:
            for op, part in parts:
                records.of(op)  # ours come first
                store.add(op, part)
        finally:
            if any(isinstance(part, Checks | Repairs) for _, part in parts):
                _cache.records_changed()
        return self


@no_autograph
def library(*ops: Any) -> Entry:
    """The entry through which you add examples, requirements and notes to what dynops knows of some ops.

    What is added takes effect at once, on builders that exist too. Each of the entry's methods returns the entry.

    Args:
        ops: one or more, each an op's name, or its class, a builder, an Inst or an operation of it.

    Raises:
        UnknownOpError: there is no such op. Load its library first.

    >>> _ = dynops.library("RiscCeil").purpose("Rounds up.").require(terms.rank("x") == 1, why="It reads a vector.")
    >>> ops.RiscCeil()(0.5)
    Traceback (most recent call last):
    dynops.ShapeError: RiscCeil: 'x' has shape []; the rank of 'x' must be 1. It reads a vector.
    """
    if not ops:
        raise CheckError('library takes the names of ops, as in library("MatMul").')
    return Entry(builder_of(op)._spec for op in ops)


def fallback(op_name: str) -> Callable[[F], F]:
    """Registers the decorated function to stand in for an op wherever it has no native kernel.

    It also serves under XLA if the op has no kernel there, and gives the gradient if the op has none. It takes the
    place of any fallback that the op had.

    The function takes the op's inputs, and by name any of its attrs. It returns the outputs as `tf.raw_ops` would.
    It is traced without AutoGraph, for inputs of known rank and unknown sizes:

    - It may be traced again at any time, so the Python values that it reads must not change.
    - It is traced in the caller's thread, but outside the caller's graph, device, strategy and op callbacks, since the
      trace serves every later call too.
    - Ctrl-C waits for the trace for up to two seconds, because TensorFlow does not always recover from a signal there.
    - It may close over tensors and variables, and gradients reach them. A variable needs eager mode or a `tf.function`.
    - If it uses an op that has no gradient, tapes record the op that it stands for, as they would for a kernel.
    - To work under `disable_v2_behavior` and NumPy behaviour too, it should use `tf.equal` for `==`, and give each
      `tf.constant` a dtype.

    Args:
        op_name: the name of a registered op.

    Raises:
        UnknownOpError: there is no such op.
        Error: the function cannot take the op's inputs.

    >>> @dynops.fallback("RiscNeg")
    ... def negative(x):
    ...     return -x
    >>> float(ops.RiscNeg()(2.0))
    -2.0
    """
    if not isinstance(op_name, str):
        raise CheckError(f'fallback takes an op\'s name, as in @fallback("OpName"), not {_text.brief(op_name)}.')
    op = registry.get(op_name).name

    def register(function: F) -> F:
        fallbacks.Adapter(op, function).parameters  # noqa: B018  (it checks them)
        library(op)._add(lambda spec: Repairs(fallback=fallbacks.as_fallback(op, function)))
        return function

    return register


def _sentence(spec: Spec, what: str, text: Any) -> str:
    if not isinstance(text, str) or not text.strip():
        raise CheckError(f"{spec.name}: {what} must be a sentence, not {_text.brief(text)}.")
    return _text.printable(" ".join(text.split()))


def relation(spec: Spec, names: Iterable[str], spare: str = "") -> Relation:
    usable: list[Arg | Attr] = [*spec.inputs, *(a for a in spec.attrs.values() if a.is_list or a.kind == "int")]
    found = (fitting.argument(spec, name, usable, "an input, a list attr or an int attr").name for name in names)
    if len(distinct := tuple(dict.fromkeys(found))) < 2:
        raise CheckError(f"{spec.name}: same_length takes two names or more.")
    return Relation(distinct, spare)


def example_of(spec: Spec, arguments: Mapping[str, Any], **options: Any) -> Example:
    inputs, attrs, grouped = {}, {}, groups.of_inputs(spec)
    usable: list[Arg | Attr] = [*spec.inputs, *spec.attrs.values()]
    for name, value in arguments.items():
        item = None if name in grouped else fitting.argument(spec, name, usable, "an input or an attr")
        source = written(value, f"{spec.name}: '{name}'")
        if isinstance(item, Attr):
            attrs[item.keyword] = source
        else:
            inputs[item.keyword if item else name] = source() if inspect.isfunction(value) else source
    return Example(spec.name, inputs, attrs, **options)
