"""The records as far as they have been filled."""

import dataclasses
import threading
from typing import Any, TypeVar

from dynops._core.schema.records import Builders, Checks, Docs, Record, Running
from dynops._oplib import halves
from dynops._repairs.rules import Repairs

Part = Repairs | Checks | Running | Builders | Docs
P = TypeVar("P", bound=Part)

BLANK = Record(Repairs(rules=(halves.THROUGH_FLOAT32,)))  # that of an op of which nothing is known

records: dict[str, Record] = {}
purposes_added = 0
_lock = threading.Lock()


def add(op: str, part: Part) -> None:
    """Replaces the op's record by one that also has what the part says."""
    global purposes_added
    name = type(part).__name__.lower()
    with _lock:
        record = records.get(op, BLANK)
        records[op] = record._replace(**{name: _merged(getattr(record, name), part)})
        if isinstance(part, Docs) and part.purpose:
            purposes_added += 1


def _merged(old: P, new: P) -> P:
    """Tuples and mappings are extended, and other fields are set. No fact is held twice."""
    changes: dict[str, Any] = {}
    blank = type(new)()
    for name, value in vars(new).items():
        if value == getattr(blank, name):
            continue
        known = getattr(old, name)
        if type(known) is tuple:
            changes[name] = tuple(dict.fromkeys(known + value))
        elif type(known) is dict:
            changes[name] = known | value
        else:
            changes[name] = value
    return dataclasses.replace(old, **changes)
