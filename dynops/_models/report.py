"""What `check_model` and `upgrade_model` return."""

import collections
import dataclasses
from collections.abc import Iterable
from typing import Any

from dynops import _text
from dynops._display import Block, Displayable, Grid
from dynops._models.faults import Fault

_LOCATIONS_SHOWN = 3
_TABLES_SHOWN = 12


@dataclasses.dataclass(frozen=True)
class ReportedFault:
    """One fault, and the nodes that have it. docs/models.md explains the fields."""

    op: str
    kind: str
    detail: str
    repairable: bool
    count: int
    locations: tuple[str, ...]
    loaders: tuple[str, ...] = ()
    option: str = ""
    at_load: tuple[str, ...] = ()

    def _where(self) -> str:
        lines = [_text.printable(_text.clip(location, 200)) for location in self.locations[:_LOCATIONS_SHOWN]]
        if self.count > len(lines):
            lines.append(f"and {self.count - len(lines):,} more")
        return "\n".join(lines)

    def flag(self) -> str:
        """Its option, as the command and as the function take it."""
        return f"--{self.option.replace('_', '-')} ({self.option}=True)"

    def _rows(self) -> list[tuple[str, str]]:
        stopped = (one if one in self.at_load else f"the first call after {one}" for one in self.loaders)
        rows = [(self.kind, _text.printable(self.detail)), ("stops", "\n".join(stopped) or "no loader")]
        if self.repairable:
            rows.append(("upgrade", f"can repair it with {self.flag()}" if self.option else "can repair it"))
        elif self.loaders:
            rows.append(("upgrade", "cannot repair it"))
        return rows


def grouped(faults: Iterable[Fault]) -> tuple[ReportedFault, ...]:
    """Those that differ only in their nodes become one."""
    alike = collections.defaultdict(list)
    for fault in faults:
        alike[fault.op, fault.kind, fault.detail, bool(fault.repair), fault.loaders, fault.option].append(fault)
    found = []
    for (op, kind, detail, repairable, loaders, option), same in sorted(alike.items()):
        locations = tuple(fault.location for fault in same)
        at_load = tuple(loader for loader in loaders if any(loader in fault.at_load for fault in same))
        found.append(ReportedFault(op, kind, detail, repairable, len(same), locations, loaders, option, at_load))
    return tuple(found)


def _grids(problems: Iterable[ReportedFault], prefix: str = "", is_done: bool = False) -> list[Block]:
    """Problems that differ only in their ops share a table."""
    alike: dict[Any, list[ReportedFault]] = {}
    for problem in problems:
        key = (problem.kind, problem.op) if is_done and not problem.option else tuple(problem._rows())
        alike.setdefault(key, []).append(problem)
    blocks: list[Block] = []
    for first, *others in list(alike.values())[:_TABLES_SHOWN]:
        locations = tuple(location for problem in (first, *others) for location in problem.locations)
        whole = dataclasses.replace(first, count=len(locations), locations=locations)
        ops = _text.listing((_text.printable(_text.clip(p.op, 100)) for p in (first, *others)), "and", 4)
        heading = f"{ops}: {_text.count(whole.count, 'node')}" if first.op else "The model"
        rows = [("fault", first.kind)] if is_done else first._rows()
        blocks.append(Grid(("", ""), [*rows, ("at", whole._where())], prefix + heading))
    if len(alike) > _TABLES_SHOWN:
        blocks.append(f"{len(alike) - _TABLES_SHOWN} more are in the fields, and in --json.")
    return blocks


@dataclasses.dataclass(frozen=True, repr=False)
class ModelReport(Displayable):
    """What keeps a model from running on this TensorFlow."""

    path: str
    tensorflow: str
    ok: bool
    problems: tuple[ReportedFault, ...]
    notes: tuple[ReportedFault, ...] = ()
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
    replaced: tuple[ReportedFault, ...]
    removed: tuple[ReportedFault, ...] = ()
    remaining: tuple[ReportedFault, ...] = ()

    def _blocks(self) -> list[Block]:
        nodes = sum(problem.count for problem in self.replaced if problem.op)
        outcome = f"replaced {_text.count(nodes, 'node')}" if self.replaced else "found nothing to replace"
        return [
            f"Wrote {_text.printable(self.destination)}, and {outcome}.",
            *_grids(self.replaced, is_done=True),
            *_grids(self.removed, "Removed, as asked. ", True),
            *_grids(self.remaining, "Left. "),
        ]
