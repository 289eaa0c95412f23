"""A script as data: it can be shown as text to paste, carried out, and sent to another process."""

import textwrap
from collections.abc import Iterable
from typing import Any

from dynops._oplib.scripts import source


class Script:
    """Each item is a statement. The names that it uses are assigned before it, so one made by `let` needs no more."""

    def __init__(self, items: Iterable[Any], remark: str = "", path: Iterable[str] = ()) -> None:
        """`path` has the folders that the text must add to `sys.path`."""
        self.items, self.remark, self.path = tuple(items), remark, [*path]

    def statements(self) -> list[tuple[str, Any]]:
        """Each with the name that it assigns, or ""."""
        found: list[tuple[str, Any]] = []
        done: set[str] = set()
        for item in self.items:
            found += source.statements(item, done)
            found += [] if type(item) is source.Local else [("", item)]
        return found

    def text(self) -> str:
        statements = self.statements()
        lines = sorted(source.imports([source.tf, *statements]), key=lambda s: (s[0] == "f", "dynops" in s, s))
        if self.path:
            lines[:0] = ["import sys", f"sys.path += {source.text(self.path)}"]
        lines += ["", *textwrap.wrap(self.remark, source.WIDTH, initial_indent="# ", subsequent_indent="# ")]
        for name, item in statements:
            start = name and f"{name} = "
            lines.append(f"{start}{source.text(item, 0, len(start))}{source.comment(item)}")
        return "\n".join(lines) + "\n"

    def run(self) -> dict[str, Any]:
        """Does what the text does, and returns its names."""
        names: dict[str, Any] = {}
        for name, item in self.statements():
            names[name] = source.value(item, names)
        names.pop("", None)
        return names
