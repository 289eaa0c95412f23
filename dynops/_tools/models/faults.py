"""What can be wrong with a model, and when each loader meets it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from dynops._core._tf import NodeDef
from dynops._tools.models.graphs import Body

if TYPE_CHECKING:
    from dynops._tools.models.rewrite import Rewriter

V2, V1 = "tf.saved_model.load", "tf.compat.v1.saved_model.load"
EXPORT = "Export the model again from its code"
BAD_CALL = "bad call"  # the kind of a node that a live call would refuse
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


def replacing(*replacement: Any) -> Repair:
    """The repair that puts a Renaming, or some rules around the node's kernel, in a node's place."""
    return lambda rewriter, fault: rewriter.replace(fault.body, fault.node, *replacement)
