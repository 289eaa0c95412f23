"""`dynops.upgrade_model`."""

import dataclasses
import itertools
from collections.abc import Sequence

from dynops import _text
from dynops._display import Block, Displayable, Grid
from dynops._errors import CheckError, UnrepairableError
from dynops._models import check, files
from dynops._models.check import Problem
from dynops._models.rewrite import Rewriter


@dataclasses.dataclass(frozen=True, repr=False)
class Upgrade(Displayable):
    """What an upgrade wrote."""

    destination: str
    replaced: tuple[Problem, ...]

    def _blocks(self) -> list[Block]:
        nodes = sum(problem.count for problem in self.replaced)
        outcome = f"replaced {_text.count(nodes, 'node')} by fallbacks" if nodes else "found nothing to replace"
        sections = [Grid(("", ""), [("at", problem._where())], problem._heading()) for problem in self.replaced]
        return [f"Wrote {_text.printable(self.destination)}, and {outcome}.", *sections]


def upgrade_model(source: files.PathLike, destination: files.PathLike) -> Upgrade:
    """Writes a copy of a SavedModel in which each node that lacks a kernel calls its fallback.

    The copy runs on stock TensorFlow. The source is never written to, and the destination appears
    whole or not at all. The result prints as a list of what was replaced.

    Raises:
        ModelError: the source is unreadable, the destination exists or lies inside it, or the model
            has a problem that no fallback mends.
    """
    model = files.read(source)
    target = files.free_destination(model, destination)
    faulty = list(check.faulty_nodes(model.proto))
    found = check.problems(faulty)
    _refuse(model, [problem for problem in found if not problem.repairable])

    # Faults come in the order of the meta graphs and their bodies.
    for _, group in itertools.groupby(faulty, lambda item: id(item[0].meta_graph)):
        in_graph = list(group)
        rewriter = Rewriter(in_graph[0][0].meta_graph)
        for _, in_body in itertools.groupby(in_graph, lambda item: id(item[0])):
            bodies, nodes, faults = zip(*in_body)
            try:
                rewriter.replace(bodies[0], nodes)
            except CheckError as error:
                ops = _text.listing(sorted({fault.op for fault in faults}))
                raise _unrepairable(model, f"{ops} ({str(error).rstrip('.')})") from error
        rewriter.finish()
    if found:  # a user's fallback may itself use an op that cannot run
        _refuse(model, check.problems(list(check.faulty_nodes(model.proto))))
    files.write(model, target, changed=bool(found))
    return Upgrade(str(target), found)


def _refuse(model: files.Model, problems: Sequence[Problem]) -> None:
    if problems:
        raise _unrepairable(model, ", ".join(dict.fromkeys(f"{p.op} ({p.kind})" for p in problems)))


def _unrepairable(model: files.Model, what: str) -> UnrepairableError:
    return UnrepairableError(_text.printable(f"{model.file.parent}: cannot repair {what}. Nothing was written."))
