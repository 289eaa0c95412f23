"""What can be wrong with a model, and when each loader meets it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from dynops._core._tf import NodeDef
from dynops._tools.models.graphs import Body

if TYPE_CHECKING:
    from dynops._tools.models.rewrite import Rewriter

V2, V1 = "tf.saved_model.load", "tf.compat.v1.saved_model.load"
EXPORT = "Export the model again from its code"
DROP_OPTIMIZER, CLEAR_DEVICES = "drop_optimizer", "clear_devices"

# When a node's fault shows, which decides the loaders that it stops.
IMPORT = "import"  # as soon as its graph or function is built
PLACEMENT = "placement"  # a session places every node of its graph; a function only those that it needs
SESSION = "session"  # the same, but functions fall back on another device
RUN = "run"
NEVER = "never"  # on this machine
OUTDATED = "outdated"  # a removed op, in a graph from before that: it is refused once it is put in a new one

Repair = Callable[["Rewriter", "Fault"], Any]


class Fault(NamedTuple):
    """`ModelGraph.at` fills in the fields from `location` on, for a fault of a node."""

    op: str  # empty for a fault of the whole model
    kind: str
    detail: str
    stage: str = RUN
    repair: Repair | None = None  # only if the model then computes what it did
    option: str = ""  # of upgrade_model, if the repair takes something away
    is_local: bool = False  # another machine may well not have it
    location: str = ""
    loaders: tuple[str, ...] = ()  # that it stops
    at_load: tuple[str, ...] = ()  # those of them that fail while they load, and not at the first call
    is_reached: bool = True
    body: Body = Body(None, {})
    node: NodeDef = None


def of_model(kind: str, detail: str, location: str, loaders: tuple[str, ...], **more: Any) -> Fault:
    """A fault of no single node. `more` are further fields of the Fault."""
    return Fault("", kind, detail, location=location, loaders=loaders, **{"at_load": loaders, **more})


def replacing(replacement: Any) -> Repair | None:
    """The repair that puts a Fallback or a Renaming in a node's place, if there is one."""
    return replacement and (lambda rewriter, fault: rewriter.replace(fault.body, fault.node, replacement))


def wrapping(wrapper: Any) -> Repair:
    """The repair that runs a node's op within a `functions.Wrapper`."""
    return lambda rewriter, fault: rewriter.wrap(fault.body, fault.node, wrapper)


def of_trial(op: str, kind: str, what: str, stage: str, runs: bool | None, wrapper: Any) -> Fault | None:
    """For a node that TensorFlow's own CPU kernel does not run. `what` says why, and `runs` is what probing found."""
    if runs is None:
        return None
    where = "It runs here, but not on CPU builds without oneDNN" if runs else "No CPU kernel of this build runs it"
    return Fault(op, kind, f"{what} {where}.", NEVER if runs else stage, wrapping(wrapper), is_local=True)
