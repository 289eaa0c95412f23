"""Reports as tables: for a terminal, as plain text, and as HTML. Their cells are only ever text."""

import html
import io
import re
import shutil
from collections.abc import Sequence
from typing import Any, NamedTuple

from rich.console import Console
from rich.table import Table
from rich.text import Text

from dynops._core._text import printable


class Title(str):
    """A heading."""


class Code(str):
    """Source to paste, which is never wrapped."""


class Documentation(str):
    """Text in which backticks mark code."""


class Grid(NamedTuple):
    """A table. The last column takes the width that the others leave."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""


Block = str | Grid


class Displayable:
    """Shows its `_blocks` when printed, at a REPL, and in a notebook."""

    def _blocks(self) -> list[Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        text = io.StringIO()
        width = shutil.get_terminal_size((100, 24)).columns
        show(self, Console(file=text, width=width, color_system=None, force_jupyter=False))
        return text.getvalue().rstrip()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        return f"<div>{''.join(map(_html, self._blocks()))}</div>"


def _lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def show(report: Displayable, console: Console) -> None:
    for position, block in enumerate(report._blocks()):
        if position:
            console.print()
        if isinstance(block, Code):
            console.print(Text(_lines(block), "cyan"), soft_wrap=True)
            continue
        if isinstance(block, Grid) and block.title:
            console.print(Text(_lines(block.title), "bold"), soft_wrap=True)
        for line in console.render_lines(_renderable(block, console.width), pad=False):
            text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
            text.rstrip()
            console.print(text, soft_wrap=True)


def _renderable(block: Block, width: int) -> Table | Text:
    if isinstance(block, str):
        return Text(_lines(block), "bold" if isinstance(block, Title) else "")
    table = Table(box=None, pad_edge=False, show_header=any(block.header), header_style="bold underline")
    for position, title in enumerate(block.header):
        # Names stay whole, so that they can be searched for and pasted.
        is_name = position == 0 and all(len(row[0]) <= 0.6 * width for row in block.rows)
        table.add_column(Text(title), overflow="fold", no_wrap=is_name, style="bold" if position == 0 else "")
    for row in block.rows:
        table.add_row(*(Text(_lines(cell)) for cell in row))
    return table


def _html(block: Block) -> str:
    def element(tag: str, text: str, style: str) -> str:
        # The two classes keep a notebook from typesetting what stands between dollar signs.
        attributes = f'class="tex2jax_ignore mathjax_ignore" style="white-space:pre-wrap;{style}"'
        escaped = html.escape(_lines(text))
        if isinstance(text, Documentation):
            escaped = re.sub(r"`+([^`]+)`+", r"<code>\1</code>", escaped)
        return f"<{tag} {attributes}>{escaped}</{tag}>"

    if isinstance(block, str):
        return element("h3" if isinstance(block, Title) else "pre" if isinstance(block, Code) else "p", block, "")
    cell = "text-align:left;vertical-align:top;padding:2px 16px 2px 0"
    rows = [[element("th", title, cell) for title in block.header]] if any(block.header) else []
    for name, *others in block.rows:
        rows.append([element("td", name, f"{cell};font-family:monospace"), *(element("td", o, cell) for o in others)])
    body = "".join(f"<tr>{''.join(row)}</tr>" for row in rows)
    return f'{block.title and element("h4", block.title, "")}<table style="margin:0 0 1em 0">{body}</table>'
