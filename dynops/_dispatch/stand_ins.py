"""Telling a program where dynops has stood in for TensorFlow. Nothing is told unless dynops is installed."""

import logging
import threading

from dynops import _frames, _text

_MOST_LINES = 20  # that are kept for one op and cause

_logger = logging.getLogger("dynops")
_lock = threading.Lock()
_lines: dict[tuple[str, str], dict[str, None]] = {}
is_on = False


def report(op: str, cause: str) -> None:
    if not is_on:
        return
    line = _frames.users_line(_frames.current())
    with _lock:
        is_new, lines = (op, cause) not in _lines, _lines.setdefault((op, cause), {})
        if line and len(lines) < _MOST_LINES:
            lines[line] = None
    if is_new:
        _logger.warning("dynops stands in for %s%s: %s", op, line and f" at {_text.printable(line)}", cause)


def so_far() -> list[tuple[str, str, list[str]]]:
    """Each op and cause, with the program's lines."""
    with _lock:
        return [(op, cause, list(lines)) for (op, cause), lines in _lines.items()]
