"""The one way from the core to the rest of dynops: `record_of`, and the repairs in the record that it gives.

`dynops/__init__.py` points it at the op library.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from dynops._core.check.plan import Plan
    from dynops._core.schema.records import Record
    from dynops._core.schema.spec import Spec

Executor = Callable[..., Any]
"""Takes what the eager runtime does: the context, the op, a name, the inputs, and the name and value of each attr."""

record_of: Callable[[str, bool], Record]
"""From an op's name, and whether its examples are wanted too."""


class OpRepairs(Protocol):
    """What checks and mends the calls of one op, beyond what its OpDef says.

    The answers for eager calls may depend on whether a tape is recording, since the core caches those calls apart.
    """

    def names_read(self, spec: Spec) -> Set[str]:
        """The inputs and attrs that an eager call must read for them, and not leave to the runtime."""

    def for_eager(self, plan: Plan) -> EagerRepair | None:
        """None if the kernel serves every call with this plan."""

    def for_graph(self, plan: Plan) -> GraphRepair | None:
        """None if the op's own node serves every call with this plan."""

    def requirement_sentences(self, spec: Spec) -> list[str]:
        """For the op's help."""

    def notes(self) -> list[str]:
        """For the op's help."""


class EagerRepair(Protocol):
    """For the eager calls with one plan."""

    replaces_kernel: bool  # on every call, so all inputs must be tensors
    only_checks: bool  # it runs no op of its own, so arrays may be lent to the kernel
    reads: Mapping[int, bool]  # the flat inputs that it reads, each with whether it reads the values too

    def executor(self, execute: Executor, unconverted: Set[int]) -> Executor:
        """What to call in place of `execute`, which runs the kernel.

        The flat inputs in `unconverted` may still be variables, arrays or Python numbers.
        """


class GraphRepair(Protocol):
    """For the calls with one plan in a graph."""

    def add(self, inputs: Sequence[Any], name: str | None) -> tuple[Any, Any]:
        """Returns the node and the call's result."""
