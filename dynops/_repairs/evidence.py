"""Whether what is known of a call is reason enough for a repair."""

import contextvars
from collections.abc import Callable
from typing import Any

from dynops._repairs.rules import InPrograms

_in_gradient = contextvars.ContextVar("in_gradient", default=False)


def as_gradient(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a gradient function. The nodes that it adds are those of a backward graph."""
    within = contextvars.copy_context()  # which needs no restoring, so no interrupt can leave it set
    within.run(_in_gradient.set, True)
    return within.run(function, *arguments)


def is_in_gradient() -> bool:
    return _in_gradient.get()


def suffices(is_needed: bool | None, in_programs: InPrograms, is_program: bool) -> bool:
    """`is_needed` is None where a graph does not tell. `is_program` is true for the graph of a program."""
    if not is_program or in_programs is InPrograms.ON_SUSPICION:
        return is_needed is not False
    if in_programs is InPrograms.IN_GRADIENTS and is_in_gradient():
        return is_needed is not False
    return is_needed is True and in_programs is not InPrograms.NEVER
