"""Telling a program where dynops has stood in for TensorFlow, under `install`."""

import logging
import threading

from dynops._core import _frames, _text
from dynops._repairs.rules import Cause, InPrograms, Need, Runs
from dynops._repairs.verdict import Verdict

_MOST_LINES = 20  # that are kept for one op and cause

_logger = logging.getLogger("dynops")
_lock = threading.Lock()
_lines: dict[tuple[str, Cause], dict[str, None]] = {}


def causes_to_log(verdict: Verdict) -> list[Cause]:
    """Of the rules that this machine needs. Most programs get some that only guard an output, and few need them."""
    found = []
    for rule, cause in verdict.causes():
        is_guard = rule.runs is Runs.AFTER and (not rule.is_certain or rule.in_programs is InPrograms.WHEN_READ)
        if rule.run and rule.need is Need.HERE and not is_guard:
            found.append(cause)
    return found


def report(op: str, cause: Cause) -> None:
    """What only may have changed is no warning."""
    line = _frames.users_line(_frames.current())
    with _lock:
        is_new, lines = (op, cause) not in _lines, _lines.setdefault((op, cause), {})
        if line and len(lines) < _MOST_LINES:
            lines[line] = None
    if is_new:
        level = logging.WARNING if cause.is_certain else logging.INFO
        _logger.log(level, "dynops stands in for %s%s: %s", op, line and f" at {_text.printable(line)}", cause.text)


def so_far() -> list[tuple[str, Cause, list[str]]]:
    """Each op and cause, with the program's lines."""
    with _lock:
        return [(op, cause, list(lines)) for (op, cause), lines in _lines.items()]
