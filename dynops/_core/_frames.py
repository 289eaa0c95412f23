"""Which frames of a stack are the user's."""

import functools
import inspect
import os
import sysconfig
import traceback
import types
from collections.abc import Iterable, Iterator

import tensorflow as tf

from dynops._core import _tf

_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_INSTALLED = (*{sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")}, "<frozen")
_FRAMEWORKS = tuple(os.sep + name + os.sep for name in ("tensorflow", "keras", "tf_keras", "wrapt"))
_CONVERTED = "__autograph_generated_file"
_USER, _LIBRARY, _FRAMEWORK = range(3)

Frames = Iterable[tuple[str, int | None]]  # files and lines, from the innermost


@functools.lru_cache(maxsize=1024)
def _kind(path: str) -> int:
    if not path.startswith(_INSTALLED):
        return _FRAMEWORK if path.startswith(_OURS) or _CONVERTED in path else _USER
    is_library = "-packages" + os.sep in path and not path.startswith(_OURS)
    return _LIBRARY if is_library and not any(name in path for name in _FRAMEWORKS) else _FRAMEWORK


def users_line(frames: Frames) -> str:
    """As "file.py:12", or "" if there is none. A program that is itself installed gets a library's line."""
    found = ""
    for path, line in frames:
        if (kind := _kind(path)) == _USER:
            return f"{path}:{line}"
        found = found or (f"{path}:{line}" if kind == _LIBRARY else "")
    return found


def of_node(node: tf.Operation) -> Frames:
    return ((frame.filename, frame.lineno) for frame in reversed(list(node.traceback or ())))


def current(below: types.FrameType | None = None) -> Iterator[tuple[str, int | None]]:
    """This thread's, or only those that `below` has called."""
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        if frame is below:
            return
        if _CONVERTED in frame.f_code.co_filename:  # only TensorFlow knows what AutoGraph has made it from
            yield from ((each.filename, each.lineno) for each in reversed(list(_tf.mapped_stack())))
            return
        yield frame.f_code.co_filename, line


def hide_ours(error: BaseException) -> None:
    """After this and a bare `raise`, the error's traceback ends at the caller, as that of TensorFlow's own does."""
    if tf.debugging.is_traceback_filtering_enabled():
        kept = None
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            if not frame.f_code.co_filename.startswith(_OURS):
                kept = types.TracebackType(kept, frame, frame.f_lasti, line)
        error.__traceback__ = kept
