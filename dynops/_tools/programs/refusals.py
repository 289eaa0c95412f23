"""An op that TensorFlow refuses while it traces a function, as a problem with the user's line."""

import contextlib
import traceback
from collections.abc import Iterator

import tensorflow as tf

from dynops._core import _frames, _text, _tf
from dynops._tools.models.faults import BAD_CALL, Fault
from dynops._tools.programs.targets import fault


@contextlib.contextmanager
def whole_tracebacks() -> Iterator[None]:
    """TensorFlow would drop its own frames, which tell the op. The switch is this thread's."""
    was_filtering = tf.debugging.is_traceback_filtering_enabled()
    tf.debugging.disable_traceback_filtering()
    try:
        yield
    finally:
        if was_filtering:
            tf.debugging.enable_traceback_filtering()


def of(error: BaseException, callers_line: str) -> Fault | None:
    """None if the error is no refusal of an op. AutoGraph and Keras raise errors of their own in place of the first."""
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in chain:
        chain.append(link)
        link = link.__context__
    for cause in reversed(chain):
        frames = [*traceback.walk_tb(cause.__traceback__)]
        op = next(filter(None, (_tf.op_being_added(frame) for frame, _ in frames)), "")
        if op:
            places = [place for each in reversed(chain) for place in _places(each)]
            detail = f"TensorFlow refuses it, so nothing after it was checked. {_text.failure(cause, 400)}"
            return fault(op, BAD_CALL, detail, _frames.users_line(places) or callers_line)
    return None


def _places(error: BaseException) -> Iterator[tuple[str, int | None]]:
    """From the innermost. AutoGraph knows the lines that it has converted."""
    converted = getattr(getattr(error, "ag_error_metadata", None), "translated_stack", ())
    yield from ((each.filename, each.lineno) for each in converted)
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        yield frame.f_code.co_filename, line
