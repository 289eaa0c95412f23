"""What a plan goes through in either mode: its kernel, or a substitute."""

from typing import Any, NamedTuple

from dynops._check import guard
from dynops._check.plan import Plan
from dynops._dispatch.substitute import Substitute
from dynops._schema import availability, rules
from dynops._schema.term import Term


class Route(NamedTuple):
    substitute: Substitute
    condition: Any = None  # a bound term to ask of each call; None for always


def of(plan: Plan) -> Route | None:
    """None for the kernel. The registry of kernels is asked only about ops that have a fallback."""
    record = rules.of(plan.spec.name)
    if record.fallback and availability.status(plan.spec, plan.attrs) == availability.FALLBACK:
        return Route(record.fallback)
    availability.refuse_removed(plan.spec)
    if record.detour is None:
        return None
    condition = guard.bind(record.detour.when, plan)
    if isinstance(condition, Term):
        return Route(record.detour, condition)
    return Route(record.detour) if condition else None
