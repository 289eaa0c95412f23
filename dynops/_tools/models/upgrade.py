"""`dynops.upgrade_model`."""

from collections.abc import Iterable, Mapping, Sequence

from dynops._core import _text
from dynops._core._errors import CheckError, UnrepairableError
from dynops._tools.models import check_model, cutting, forms, paths
from dynops._tools.models.check_model import Judgement
from dynops._tools.models.cutting import Names
from dynops._tools.models.faults import CLEAR_DEVICES, DROP_OPTIMIZER, Fault
from dynops._tools.models.forms import Model
from dynops._tools.models.kinds.importing import INVALID
from dynops._tools.models.report import Upgrade, grouped
from dynops._tools.models.rewrite import Rewriter

_ROUNDS = 4  # A repair may lay another fault bare: only a graph that can be imported shows all its shapes.
_CAUSES_SHOWN = 3


def upgrade_model(
    source: paths.PathLike,
    destination: paths.PathLike,
    *,
    clear_devices: bool = False,
    drop_optimizer: bool = False,
    inputs: Names = (),
    outputs: Names = (),
) -> Upgrade:
    """Writes a copy of a model, in the same form, in which each fault that has a repair is mended.

    The copy runs on any CPU build of stock TensorFlow. The source is never written to, and the destination appears
    whole or not at all.

    Args:
        source: whatever `check_model` takes.
        destination: a path that does not exist yet.
        clear_devices: unpins the nodes that ask for another device than the first CPU.
        drop_optimizer: drops optimizer slots, and the nodes that cannot run and that no output needs.
        inputs: nodes of a checkpoint or a frozen graph that become placeholders.
        outputs: nodes of a checkpoint or a frozen graph. Only what they need is kept, and the saver.

    Returns:
        A report with `destination`, `replaced`, `removed` and `remaining`, which prints as a table.

    Raises:
        ModelError: the source is unreadable, the destination exists or lies inside it, or the model
            has a problem that stops every loader and that nothing mends.

    >>> with tf.Graph().as_default() as graph:
    ...     _ = tf.raw_ops.BoostedTreesBucketize(float_values=[[0.5]], bucket_boundaries=[[1.0]])
    >>> path = tf.io.write_graph(graph, ".", "old.pb", as_text=False)
    >>> [fault.op for fault in dynops.upgrade_model(path, "new.pb").replaced]
    ['BoostedTreesBucketize']
    >>> dynops.check_model("new.pb").ok
    True
    """
    target = paths.located(destination)
    asked = {CLEAR_DEVICES: clear_devices, DROP_OPTIMIZER: drop_optimizer}
    with forms.opened(source, with_data=True) as model:
        drafts = forms.drafts(model, target)
        paths.check_free(model.location, *drafts.values())
        forms.check_loadable(model, target)
        done = cutting.cut(model, inputs, outputs)
        found = check_model.judgements(model, with_import=False)
        _refuse(model, (fault for judgement in found for fault in _blocking(judgement) if not fault.repair))
        for number in range(_ROUNDS):
            repaired = [fault for judgement in found for fault in _repair(model, judgement, asked)]
            if number and not repaired:
                break
            done += repaired
            found = check_model.judgements(model)  # a user's fallback may itself use an op that cannot run
        _refuse(model, (fault for judgement in found for fault in _blocking(judgement)))
        _refuse(model, _newly_refused(source, found) if done else _keeping_from_loading(found))
        with paths.staged(model.location, drafts) as folder:
            forms.write(model, folder)
    replaced, removed = [fault for fault in done if not fault.option], [fault for fault in done if fault.option]
    remaining = (fault for judgement in found for fault in judgement.problems)
    return Upgrade(str(target), grouped(replaced), grouped(removed), grouped(remaining))


def _repair(model: Model, judgement: Judgement, asked: Mapping[str, bool]) -> list[Fault]:
    """Makes the repairs that need no option, or have theirs. Returns their faults, and all else that they removed."""
    chosen = [fault for fault in judgement.faults if fault.repair and asked.get(fault.option, True)]
    if not chosen:
        return []
    rewriter = Rewriter(judgement.meta_graph)
    for fault in chosen:
        fault.repair(rewriter, fault)  # type: ignore[misc]
    try:
        rewriter.finish()
    except CheckError as error:
        raise _unrepairable(model, str(error)) from error
    judgement.file.is_changed = True
    return chosen + [fault._replace(location=judgement.file.label + fault.location) for fault in rewriter.removed]


def _blocking(judgement: Judgement) -> list[Fault]:
    """The problems that would stop every loader on any machine."""
    return [fault for fault in judgement.problems if fault.loaders == judgement.loaders and not fault.is_local]


def _keeping_from_loading(judgements: Sequence[Judgement]) -> list[Fault]:
    """Where nothing was repaired, these would make the copy as useless here as the source."""
    return [fault for one in judgements for fault in one.problems if fault.at_load == one.loaders and not fault.repair]


def _newly_refused(source: paths.PathLike, after: Sequence[Judgement]) -> list[Fault]:
    """What a loader refuses to import now, though it did not in the source."""

    def refusals(judgements: Iterable[Judgement]) -> dict[str, Fault]:
        return {fault.location: fault for one in judgements for fault in one.problems if fault.kind == INVALID}

    if not (found := refusals(after)):
        return []
    with forms.opened(source, with_data=False) as original:
        old = refusals(check_model.judgements(original))
    return [fault for location, fault in found.items() if location not in old]


def _refuse(model: Model, faults: Iterable[Fault]) -> None:
    faults = list(faults)
    if not (problems := grouped(faults)):
        return
    named = {f"{problem.op or 'the model'} ({problem.kind})": problem.detail for problem in problems}
    why = (
        [f"{what}: {detail}" for what, detail in named.items()][:_CAUSES_SHOWN] if len(named) > 1 else [*named.values()]
    )
    why += dict.fromkeys(f"Pass {problem.flag()}." for problem in problems if problem.option)
    if any(fault.node is not None for fault in faults) and any(file.form != forms.SAVED_MODEL for file in model.files):
        why.append("To cut off what you do not need, name nodes with --input and --output (inputs=, outputs=).")
    raise _unrepairable(model, _text.listing(named, "and", 10), " ".join(why))


def _unrepairable(model: Model, what: str, why: str = "") -> UnrepairableError:
    return UnrepairableError(
        _text.printable(f"{model.location}: cannot repair {what}. Nothing was written. {why}".strip())
    )
