"""An op's documentation as plain text: from its OpDef or, for built-in ops, its generated wrapper."""

import functools
import re
import textwrap
from typing import NamedTuple

from dynops._spec import Spec

_SECTION = re.compile(r"\n\n  (?:Args|Returns):\n")
_ENTRY = re.compile(r"^    (\w+): ", re.MULTILINE)
# The generator starts each entry by restating its type and default, which dynops has from the OpDef.
_GENERATED = re.compile(
    r"""(?:\s*(?:
        (?:An?\ (?:optional\ |mutable\ )?(?:list\ |`|function\ decorated|tuple\ of)
          |Must\ (?:be\ one\ of\ the\ following|have\ the\ same\ type)
          |Has\ the\ same\ type|Defaults\ to\ [`\[]|The\ created\ Operation)
        (?:`[^`]*`|[^`.\n]|\.(?=\S))*\.?
    ))*\s*""",
    re.VERBOSE,
)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Prose(NamedTuple):
    summary: str
    description: str
    notes: dict[str, str]  # on inputs, outputs and attrs, by their names in the OpDef


@functools.cache  # bounded by the number of ops
def of(spec: Spec) -> Prose:
    op_def = spec.op_def
    if op_def.summary or op_def.description or spec.wrapper is None:
        notes = {d.name: _line(d.description) for d in (*op_def.input_arg, *op_def.output_arg, *op_def.attr)}
        return Prose(_line(op_def.summary), _CONTROL.sub("", op_def.description.strip()), notes)

    head, *sections = _SECTION.split(spec.wrapper.__doc__ or "")
    # A description may have sections of its own; the generated two come last.
    summary, _, description = "\n\n".join([head, *sections[:-2]]).partition("\n\n")
    arguments, returns = ["", "", *sections][-2:]
    entries = _ENTRY.split(f"{arguments}\n{returns}" if len(spec.outputs) > 1 else arguments)
    by_keyword = dict(zip(entries[1::2], entries[2::2]))
    if len(spec.outputs) == 1:
        by_keyword[spec.outputs[0].keyword] = returns
    notes = {}
    for item in (*spec.inputs, *spec.outputs, *spec.explicit_attrs):
        text = by_keyword.get(item.keyword, "").partition("\n    A tuple of `Tensor`")[0]
        notes[item.name] = _line(_GENERATED.sub("", text, count=1))
    summary = "" if summary.startswith("TODO: add doc") else _line(summary)
    return Prose(summary, _CONTROL.sub("", textwrap.dedent(description).strip()), notes)


def _line(text: str) -> str:
    return _CONTROL.sub("", " ".join(text.split()))
