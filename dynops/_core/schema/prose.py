"""An op's documentation as plain text: from its OpDef or, for built-in ops, its generated wrapper."""

import functools
import re
import textwrap
from typing import NamedTuple

from dynops._core.schema import markup
from dynops._core.schema.spec import Arg, Attr, Spec

_SECTION = re.compile(r"\n\n {0,2}(?:Args|Returns):\n")
_ENTRY = re.compile(r"^(\w+): ", re.MULTILINE)
# The generator starts each entry by restating its type and default, which dynops has from the OpDef.
_GENERATED = re.compile(
    r"""(?:\s*(?=[^\n]*`|A\ function\ decorated|A\ list\ of\ functions|The\ created\ Op)(?:
        (?:An?\ (?:optional\ |mutable\ )?(?:list\ |(?=`)|function\ decorated|tuple\ of)
          |Must\ (?:be\ one\ of\ the\ following|have\ the\ same\ type)
          |Has\ the\ same\ type|Defaults\ to\ (?=[`\[])|The\ created\ Operation)
        (?:`[^`]*`|[^`.\n]|\.(?=\S))*\.?
    ))*\s*""",
    re.VERBOSE,
)
_REST = re.compile(r"(?![A-Z][a-z ]|```).+?(?:(?<!\.[ge])\.(?=\s)|(?=\n\n)|$)", re.DOTALL)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Prose(NamedTuple):
    summary: str
    description: str
    notes: dict[str, str]  # on inputs, outputs and attrs, by their names in the OpDef


def _is_own(spec: Spec) -> bool:
    return bool(spec.op_def.summary or spec.op_def.description) or spec.wrapper is None


def _sections(spec: Spec) -> tuple[str, str, str]:
    """A wrapper's docstring as the text, the arguments and the result."""
    head, *sections = _SECTION.split(getattr(spec.wrapper, "__doc__", None) or "")
    # The text may have sections of its own; the generated two come last.
    arguments, returns = ["", "", *sections][-2:]
    return "\n\n".join([head, *sections[:-2]]), arguments, returns


def overview(spec: Spec) -> tuple[str, str]:
    """The summary and the description, not tidied."""
    if _is_own(spec):
        return spec.op_def.summary, spec.op_def.description
    summary, _, description = _sections(spec)[0].partition("\n\n")
    return "" if summary.startswith("TODO: add doc") else summary, description


@functools.cache  # bounded by the number of ops
def of(spec: Spec) -> Prose:
    summary, description = overview(spec)
    summary, description = _line(summary), textwrap.dedent(_CONTROL.sub("", description)).strip()
    # A first sentence that fills two lines is split between the two.
    rest = _REST.match(description)
    if rest and summary and not summary.endswith("."):
        summary, description = f"{summary} {_line(rest[0])}", description[rest.end() :].strip()
    return Prose(summary, markup.plain(description), _notes(spec))


def _notes(spec: Spec) -> dict[str, str]:
    if _is_own(spec):
        op_def = spec.op_def
        return {d.name: _line(d.description) for d in (*op_def.input_arg, *op_def.output_arg, *op_def.attr)}
    _, arguments, returns = _sections(spec)
    entries = _ENTRY.split(textwrap.dedent(arguments))
    by_keyword = dict(zip(entries[1::2], entries[2::2]))
    if len(spec.outputs) == 1:
        by_keyword[spec.outputs[0].keyword] = returns
    else:
        entries = _ENTRY.split(textwrap.dedent(returns))
        by_keyword.update(zip(entries[1::2], entries[2::2]))
    items: tuple[Arg | Attr, ...] = (*spec.inputs, *spec.outputs, *spec.explicit_attrs)
    return {item.name: _line(_GENERATED.sub("", by_keyword.get(item.keyword, ""), count=1)) for item in items}


def _line(text: str) -> str:
    return " ".join(markup.plain_line(_CONTROL.sub("", " ".join(text.split()))).split())
