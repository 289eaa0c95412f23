"""Docstrings and signatures, in dynops' terms."""

import functools
import inspect
import itertools
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from dynops._core import _text
from dynops._core.api import shorthand
from dynops._core.check import derive
from dynops._core.schema import attrs as attr_values
from dynops._core.schema import groups, prose, records
from dynops._core.schema.groups import Group
from dynops._core.schema.spec import Arg, Attr, Spec

_P = inspect.Parameter
SELF = _P("self", _P.POSITIONAL_ONLY)
NAME = _P("name", _P.KEYWORD_ONLY, default=None)
SCOPE = _P("scope", _P.KEYWORD_ONLY, default=None)
VALUE = _P("value", _P.POSITIONAL_OR_KEYWORD)


def arg_type(arg: Arg) -> str:
    """Such as 'float32', 'T', 'N * int64' or 'list of Tin'."""
    if arg.type_list_attr:
        text = f"list of {arg.type_list_attr}"
    else:
        text = arg.type_attr or tf.as_dtype(arg.dtype).base_dtype.name
        text = f"{arg.number_attr} * {text}" if arg.number_attr else text
    return f"ref {text}" if arg.is_ref else text


def default(attr: Attr) -> str | None:
    return None if attr.default is None else attr_values.show(attr, attr_values.from_proto(attr, attr.default))


def attr_terms(spec: Spec, attr: Attr) -> str:
    """Where an attr's value comes from, and what it may be."""
    if attr.inferred:
        terms = ["inferred"]
    elif attr.name in derive.derivable(spec):
        terms = ["derived by builders"]
    else:
        terms = ["required" if attr.default is None else f"default {default(attr)}"]
    if attr.minimum:
        terms.append(f"at least {_text.count(attr.minimum, 'entry') if attr.is_list else attr.minimum}")
    if attr.allowed:
        terms.append(f"one of {', '.join(attr_values.choices(attr.allowed))}")
    elif known := records.of(spec.name).checks.strings.get(attr.name):
        terms.append(f"one of {', '.join(map(repr, known.values))}")
    return "; ".join(terms)


def ties(spec: Spec) -> list[str]:
    """Which lengths and dtypes must agree, as sentences."""
    found = []
    for attr in spec.attrs.values():
        args = (*spec.inputs, *spec.outputs)
        sharing = [a.keyword for a in args if attr.name in (a.type_attr, a.number_attr, a.type_list_attr)]
        if len(sharing) > 1:
            what = {"int": "length", "type": "dtype", "list(type)": "length and dtypes"}[attr.type]
            found.append(f"{_text.listing(sharing, 'and')} have the same {what} ({attr.name}).")
    return found + [
        f"{_text.listing(names, 'and')} agree in length." for names, _ in records.of(spec.name).checks.relations
    ]


def requirements(spec: Spec) -> list[str]:
    """What the op's record demands of shapes and values, each as a sentence, followed by the reason."""
    return records.of(spec.name).repairs.requirement_sentences(spec)


def by_reason(requirements: Iterable[str]) -> Iterator[str]:
    """The same with each reason once, on a line of its own."""
    for why, together in itertools.groupby((text.partition(". ") for text in requirements), lambda parts: parts[2]):
        yield from (f"{demand}." for demand, _, _ in together)
        yield f"  Why: {why}"


def notes(spec: Spec) -> list[str]:
    record = records.of(spec.name)
    found = [record.running.unusable, *record.docs.notes, *dict.fromkeys(flaw.text for flaw in record.docs.flaws)]
    if record.running.waits:
        found.append("A call may wait, without end, for what another thread brings or takes.")
    return [note for note in (*found, *record.repairs.notes()) if note]


def example(spec: Spec) -> str | None:
    found = records.docs(spec.name).examples
    return found[0].text if found else None


def group_type(found: Group) -> str:
    return f"{'list of ' if found.is_list else ''}tf.{found.kind.__name__}"


def group_note(found: Group) -> str:
    return f"Stands for {_text.listing([arg.keyword for arg in found.args], 'and')}."


def group_line(found: Group) -> str:
    return f"{found.name} ({group_type(found)}): {group_note(found)}"


def _section(title: str, lines: Iterable[str]) -> str:
    body = (textwrap.fill(line, 100, initial_indent=" " * 4, subsequent_indent=" " * 8) for line in lines)
    text = "\n".join(body)
    return text and f"{title}:\n{text}"


def arg_line(spec: Spec, arg: Arg) -> str:
    return f"{arg.keyword} ({arg_type(arg)}): {prose.of(spec).notes.get(arg.name, '')}".rstrip(": ")


def attr_line(spec: Spec, attr: Attr) -> str:
    note = prose.of(spec).notes.get(attr.name, "")
    return f"{attr.keyword} ({attr.type}; {attr_terms(spec, attr)}): {note}".rstrip(": ")


def op_doc(spec: Spec, role: str, purpose: str = "", script: str | None = None) -> str:
    """The whole documentation of an op. `role` says what the documented object is."""
    text = prose.of(spec)
    parts = [
        purpose or text.summary or f"The op {spec.name}.",
        script and f"Example:\n{textwrap.indent(script.rstrip(), ' ' * 4)}",
        role,
        _section("Inputs", (arg_line(spec, arg) for arg in spec.inputs)),
        _section("Outputs", (arg_line(spec, arg) for arg in spec.outputs)),
        _section("Groups", map(group_line, (*groups.of_inputs(spec).values(), *groups.of_outputs(spec).values()))),
        _section("Attrs", (attr_line(spec, attr) for attr in spec.attrs.values())),
        _section("Ties", ties(spec)),
        _section("Requirements", by_reason(requirements(spec))),
        _section("Notes", notes(spec)),
        purpose and text.summary,
        text.description,
    ]
    return "\n\n".join(filter(None, parts))


def arguments_doc(spec: Spec) -> str:
    lines = "".join(f"\n    {arg_line(spec, arg)}" for arg in spec.inputs)
    lines += "".join(f"\n    {group_line(found)}" for found in groups.of_inputs(spec).values())
    return (
        f"Args:{lines}\n    scope: a dynops.Scope to build in, instead of TensorFlow's ambient state."
        "\n    name: the operation's name."
    )


@functools.cache  # bounded by the number of ops, which share most names
def _parameter(name: str) -> inspect.Parameter:
    return _P(name, _P.POSITIONAL_OR_KEYWORD)


def inputs(spec: Spec) -> list[inspect.Parameter]:
    return [_parameter(arg.keyword) for arg in spec.inputs]


def call_parameters(spec: Spec) -> list[inspect.Parameter]:
    """Those of a builder's call: the inputs, of which some may be left out, then the groups."""
    optional = shorthand.optional(spec)
    # A signature cannot show a default before a parameter that has none.
    required = max((position for position, arg in enumerate(spec.inputs, 1) if arg not in optional), default=0)
    found = [p if position < required else p.replace(default=()) for position, p in enumerate(inputs(spec))]
    names = (name for name, group in groups.of_inputs(spec).items() if not group.is_an_input)
    return found + [_P(name, _P.KEYWORD_ONLY, default=None) for name in names]


def attr_parameters(attrs: Iterable[Attr], kind: Any, preset: Mapping[str, Any]) -> list[inspect.Parameter]:
    """Parameters with the defaults in force. A keyword-only attr with none may be left unset."""

    def shown(attr: Attr) -> Any:
        if attr.default is None or attr.inferred:
            return None if kind is _P.KEYWORD_ONLY else _P.empty
        if attr.kind in ("tensor", "func"):
            return None
        value = preset[attr.name] if attr.name in preset else attr_values.from_proto(attr, attr.default)
        return float(str(np.float32(value))) if attr.type == "float" else attr_values.plain(attr, value)

    return [_P(attr.keyword, kind, default=shown(attr)) for attr in attrs]


class Lazy:
    """A class attribute that is worked out when it is read, since most classes are made unread."""

    def __init__(self, make: Any, classes_only: bool = False) -> None:
        self._make, self._classes_only = make, classes_only

    def __get__(self, instance: object, owner: type) -> Any:
        return None if self._classes_only and instance is not None else self._make(owner)
