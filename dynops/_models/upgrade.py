"""`dynops.upgrade_model`."""

from collections.abc import Iterable, Mapping, Sequence

from dynops import _text
from dynops._errors import CheckError, UnrepairableError
from dynops._models import check, forms, paths
from dynops._models.check import Verdict
from dynops._models.faults import Finding
from dynops._models.forms import Model
from dynops._models.kinds.importing import INVALID
from dynops._models.report import Upgrade
from dynops._models.rewrite import Rewriter

_ROUNDS = 4  # A repair may lay another fault bare: only a graph that can be imported shows all its shapes.


def upgrade_model(
    source: paths.PathLike, destination: paths.PathLike, *, clear_devices: bool = False, drop_optimizer: bool = False
) -> Upgrade:
    """Writes a copy of a model, in the same form, in which each fault that has a repair is mended.

    The copy runs on any CPU build of stock TensorFlow. The source is never written to, and the destination appears
    whole or not at all. The result prints as a list of what was replaced, and of what is left.

    Args:
        source: whatever `check_model` takes.
        destination: a path that does not exist yet.
        clear_devices: unpins the nodes that ask for another device than the first CPU.
        drop_optimizer: drops optimizer slots, and the nodes that cannot run and that no output needs.

    Raises:
        ModelError: the source is unreadable, the destination exists or lies inside it, or the model
            has a problem that stops every loader and that nothing mends.
    """
    target = paths.located(destination)
    asked = {"clear_devices": clear_devices, "drop_optimizer": drop_optimizer}
    with forms.opened(source, with_data=True) as model:
        drafts = forms.drafts(model, target)
        paths.check_free(model.location, *drafts.values())
        found = check.verdicts(model, with_import=False)
        _refuse(model, (finding for v in found for finding in _blocking(v) if not finding.fault.repair))
        done: list[Finding] = []
        for number in range(_ROUNDS):
            repaired = [finding for verdict in found for finding in _repair(model, verdict, asked)]
            if number and not repaired:
                break
            done += repaired
            # The proof: TensorFlow imports the result. A user's fallback may itself use an op that cannot run.
            found = check.verdicts(model)
        _refuse(model, (finding for verdict in found for finding in _blocking(verdict)))
        if done:
            _refuse(model, _newly_refused(source, found))
        with paths.staged(model.location, drafts) as folder:
            forms.write(model, folder)
    replaced, removed = (check.grouped(f for f in done if bool(f.fault.option) == was_asked) for was_asked in (0, 1))
    return Upgrade(str(target), replaced, removed, check.grouped(f for verdict in found for f in verdict.problems))


def _repair(model: Model, verdict: Verdict, asked: Mapping[str, bool]) -> list[Finding]:
    """Makes the repairs that need no option, or have theirs, and returns their findings."""
    chosen = [f for f in verdict.findings if f.fault.repair and asked.get(f.fault.option, True)]
    if chosen:
        rewriter = Rewriter(verdict.meta_graph)
        for finding in chosen:
            finding.fault.repair(rewriter, finding)  # type: ignore[misc]
        try:
            rewriter.finish()
        except CheckError as error:
            raise _unrepairable(model, str(error)) from error
        verdict.file.is_changed = True
    return chosen


def _blocking(verdict: Verdict) -> list[Finding]:
    """The problems that would stop every loader on any machine."""
    return [f for f in verdict.problems if f.loaders == verdict.loaders and not f.fault.is_local]


def _newly_refused(source: paths.PathLike, after: Sequence[Verdict]) -> list[Finding]:
    """What a loader refuses to import now, though it did not in the source."""

    def refusals(verdicts: Iterable[Verdict]) -> dict[str, Finding]:
        return {f.location: f for verdict in verdicts for f in verdict.problems if f.fault.kind == INVALID}

    if not (found := refusals(after)):
        return []
    with forms.opened(source, with_data=False) as original:
        old = refusals(check.verdicts(original))
    return [finding for location, finding in found.items() if location not in old]


def _refuse(model: Model, findings: Iterable[Finding]) -> None:
    if problems := check.grouped(findings):
        named = {f"{p.op or 'the model'} ({p.kind})": p.detail for p in problems}
        why = list(dict.fromkeys(named.values()))[:3]
        why += dict.fromkeys(f"Pass {problem._flag()}." for problem in problems if problem.option)
        raise _unrepairable(model, _text.listing(named, "and", 10), " ".join(why))


def _unrepairable(model: Model, what: str, why: str = "") -> UnrepairableError:
    return UnrepairableError(
        _text.printable(f"{model.location}: cannot repair {what}. Nothing was written. {why}".strip())
    )
