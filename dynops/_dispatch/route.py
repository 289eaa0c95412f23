"""What a plan goes through in either mode: its kernel, or a substitute."""

from typing import Any, NamedTuple

from dynops._check.plan import Plan
from dynops._schema import availability, records
from dynops._schema.records import Substitute
from dynops._terms.bound import Binder
from dynops._terms.term import Term


class Route(NamedTuple):
    substitute: Substitute
    condition: Any = None  # a bound term to ask of each call; None for always


def of(plan: Plan) -> Route | None:
    """None for the kernel. The registry of kernels is asked only about ops that have a fallback."""
    record = records.of(plan.spec.name)
    if record.running.fallback and availability.status(plan.spec, plan.attrs) == availability.FALLBACK:
        return Route(record.running.fallback)
    availability.refuse_removed(plan.spec)
    if record.running.detour is None:
        return None
    condition = Binder(plan).condition(record.running.detour.when, default=False)
    if isinstance(condition, Term):
        return Route(record.running.detour, condition)
    return Route(record.running.detour) if condition else None
