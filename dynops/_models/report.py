"""What `check_model` and `upgrade_model` return."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from dynops import _text
from dynops._display import Block, Displayable, Grid

_LOCATIONS_SHOWN = 3
_TABLES_SHOWN = 12


@dataclasses.dataclass(frozen=True)
class Problem:
    """One fault, and the nodes that have it. docs/models.md explains the fields."""

    op: str
    kind: str
    detail: str
    repairable: bool
    count: int
    locations: tuple[str, ...]
    loaders: tuple[str, ...] = ()
    option: str = ""

    def _where(self) -> str:
        lines = [_text.printable(_text.clip(location, 200)) for location in self.locations[:_LOCATIONS_SHOWN]]
        return "\n".join(lines + [f"and {self.count - len(lines):,} more"] * (self.count > len(lines)))

    def _flag(self) -> str:
        return f"--{self.option.replace('_', '-')} ({self.option}=True)"

    def _rows(self) -> list[tuple[str, str]]:
        rows = [(self.kind, _text.printable(self.detail)), ("stops", "\n".join(self.loaders) or "no loader")]
        if self.repairable:
            return [*rows, ("upgrade", f"can repair it with {self._flag()}" if self.option else "can repair it")]
        return rows + [("upgrade", "cannot repair it")] * bool(self.loaders)


def _grids(problems: Iterable[Problem], prefix: str = "", is_done: bool = False) -> list[Block]:
    """Problems that differ only in their ops share a table."""
    alike: dict[Any, list[Problem]] = {}
    for problem in problems:
        alike.setdefault(
            ((problem.kind, problem.op),) if is_done and not problem.option else tuple(problem._rows()), []
        ).append(problem)
    blocks: list[Block] = []
    for first, *others in list(alike.values())[:_TABLES_SHOWN]:
        locations = tuple(location for problem in (first, *others) for location in problem.locations)
        whole = dataclasses.replace(first, count=len(locations), locations=locations)
        ops = _text.listing((_text.printable(_text.clip(p.op, 100)) for p in (first, *others)), "and", 4)
        heading = f"{ops}: {_text.count(whole.count, 'node')}" if first.op else "The model"
        rows = [("fault", first.kind)] if is_done else first._rows()
        blocks.append(Grid(("", ""), [*rows, ("at", whole._where())], prefix + heading))
    return blocks + [f"{len(alike) - _TABLES_SHOWN} more are in the fields, and in --json."] * (
        len(alike) > _TABLES_SHOWN
    )


@dataclasses.dataclass(frozen=True, repr=False)
class Report(Displayable):
    """What keeps a model from running on this TensorFlow."""

    path: str
    tensorflow: str
    ok: bool
    problems: tuple[Problem, ...]
    notes: tuple[Problem, ...] = ()
    form: str = "SavedModel"

    def _blocks(self) -> list[Block]:
        found = _text.count(len(self.problems), "problem") if self.problems else "no problems"
        notes = f", and {_text.count(len(self.notes), 'note')}" if self.notes else ""
        first = f"{_text.printable(self.path)}: {found} on TensorFlow {self.tensorflow}{notes}."
        return [first, *_grids(self.problems), *_grids(self.notes, "Note. ")]


@dataclasses.dataclass(frozen=True, repr=False)
class Upgrade(Displayable):
    """What an upgrade wrote."""

    destination: str
    replaced: tuple[Problem, ...]
    removed: tuple[Problem, ...] = ()
    remaining: tuple[Problem, ...] = ()

    def _blocks(self) -> list[Block]:
        nodes = sum(problem.count for problem in self.replaced if problem.op)
        outcome = f"replaced {_text.count(nodes, 'node')}" if self.replaced else "found nothing to replace"
        return [
            f"Wrote {_text.printable(self.destination)}, and {outcome}.",
            *_grids(self.replaced, is_done=True),
            *_grids(self.removed, "Repaired, as asked. ", True),
            *_grids(self.remaining, "Left. "),
        ]
