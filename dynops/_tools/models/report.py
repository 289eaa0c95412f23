"""What `check_model`, `upgrade_model` and `check_function` return."""

import collections
import dataclasses
import shlex
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from dynops._core import _text
from dynops._tools.display import Block, Displayable, Grid
from dynops._tools.models.faults import Fault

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
    WHOLE: ClassVar[str] = "The model"  # for a fault without an op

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


def grouped(faults: Iterable[Fault], made: type[ReportedFault] = ReportedFault) -> tuple[ReportedFault, ...]:
    """Those that differ only in their nodes become one."""
    alike = collections.defaultdict(list)
    for fault in faults:
        alike[fault.op, fault.kind, fault.detail, bool(fault.repair), fault.loaders, fault.option].append(fault)
    found = []
    for (op, kind, detail, repairable, loaders, option), same in sorted(alike.items()):
        locations = tuple(fault.location for fault in same)
        at_load = tuple(loader for loader in loaders if any(loader in fault.at_load for fault in same))
        found.append(made(op, kind, detail, repairable, len(same), locations, loaders, option, at_load))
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
        heading = f"{ops}: {_text.count(whole.count, 'node')}" if first.op else first.WHOLE
        rows = [("fault", first.kind)] if is_done else first._rows()
        blocks.append(Grid(("", ""), [*rows, ("at", whole._where())], prefix + heading))
    if len(alike) > _TABLES_SHOWN:
        blocks.append(f"{len(alike) - _TABLES_SHOWN} more are in the fields, and in --json.")
    return blocks


def _verdict(what: str, where: str, problems: Sequence[ReportedFault], notes: Sequence[ReportedFault]) -> list[Block]:
    found = _text.count(len(problems), "problem") if problems else "no problems"
    more = f", and {_text.count(len(notes), 'note')}" if notes else ""
    return [f"{_text.printable(what)}: {found} {where}{more}.", *_grids(problems), *_grids(notes, "Note. ")]


@dataclasses.dataclass(frozen=True)
class Cut:
    """Nodes for `inputs=` and `outputs=`."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    def options(self) -> str:
        sides = ("--input", self.inputs), ("--output", self.outputs)
        return _text.printable(shlex.join(word for flag, names in sides for name in names for word in (flag, name)))


@dataclasses.dataclass(frozen=True, repr=False)
class ModelReport(Displayable):
    """What keeps a model from running on this TensorFlow."""

    path: str
    tensorflow: str
    ok: bool
    problems: tuple[ReportedFault, ...]
    notes: tuple[ReportedFault, ...] = ()
    form: str = "SavedModel"
    cuts: tuple[Cut, ...] = ()

    def _blocks(self) -> list[Block]:
        advice = [f"These options cut off what upgrade cannot repair: {cut.options()}" for cut in self.cuts]
        return [*_verdict(self.path, f"on TensorFlow {self.tensorflow}", self.problems, self.notes), *advice]


class FunctionFault(ReportedFault):
    """It is `repairable` if `dynops.install` mends it, and stops no loader."""

    WHOLE = "The function"

    def _rows(self) -> list[tuple[str, str]]:
        way_out = [("way out", "Call dynops.install() first, or use dynops run.")] if self.repairable else []
        return [(self.kind, _text.printable(self.detail)), *way_out]


@dataclasses.dataclass(frozen=True, repr=False)
class FunctionReport(Displayable):
    """What keeps a function from a target, or from its gradients."""

    function: str
    target: str
    tensorflow: str
    ok: bool
    problems: tuple[ReportedFault, ...]
    notes: tuple[ReportedFault, ...] = ()

    def _blocks(self) -> list[Block]:
        return _verdict(self.function, f"for {self.target} on TensorFlow {self.tensorflow}", self.problems, self.notes)


@dataclasses.dataclass(frozen=True, repr=False)
class Upgrade(Displayable):
    """What an upgrade wrote."""

    destination: str
    replaced: tuple[ReportedFault, ...]
    removed: tuple[ReportedFault, ...] = ()
    remaining: tuple[ReportedFault, ...] = ()

    def _blocks(self) -> list[Block]:
        nodes = sum(problem.count for problem in self.replaced if problem.op)
        others = sum(not problem.op for problem in self.replaced)
        outcomes = [f"replaced {_text.count(nodes, 'node')}"] if nodes else []
        outcomes += [f"mended {_text.count(others, 'fault')} of the whole model"] if others else []
        outcomes += ["removed what you asked it to"] if self.removed else []
        outcome = _text.listing(outcomes, "and") or "found nothing to replace"
        return [
            f"Wrote {_text.printable(self.destination)}, and {outcome}.",
            *_grids(self.replaced, is_done=True),
            *_grids(self.removed, "Removed, as asked. ", True),
            *_grids(self.remaining, "Left. "),
        ]
