"""`dynops.fallback`."""

import threading
from collections.abc import Callable

from dynops._core import _cache, _text
from dynops._core._errors import CheckError
from dynops._core._tf import F
from dynops._core.schema import records, registry
from dynops._repairs.fallbacks import Adapter, as_fallback

_lock = threading.Lock()


def fallback(op_name: str) -> Callable[[F], F]:
    """Registers the decorated function to stand in for an op wherever it has no native kernel.

    It also serves under XLA if the op has no kernel there, and gives the gradient if the op has none.

    The function takes the op's inputs, and by name any of its attrs. It returns the outputs as `tf.raw_ops` would.
    It is traced without AutoGraph, for inputs of known rank and unknown sizes:

    - It may be traced again at any time, so the Python values that it reads must not change.
    - It is traced in the caller's thread, but outside the caller's graph, device, strategy and op callbacks, since the
      trace serves every later call too.
    - Ctrl-C waits for the trace for up to two seconds, because TensorFlow does not always recover from a signal there.
    - It may close over tensors and variables, and gradients reach them. A variable needs eager mode or a `tf.function`.
    - If it uses an op that has no gradient, tapes record the op that it stands for, as they would for a kernel.
    - To work under `disable_v2_behavior` and NumPy behaviour too, it should use `tf.equal` for `==`, and give each
      `tf.constant` a dtype.

    Args:
        op_name: the name of a registered op.

    Raises:
        UnknownOpError: there is no such op.
        Error: the op has a fallback already, or the function cannot take the op's inputs.

    >>> @dynops.fallback("RiscNeg")
    ... def negative(x):
    ...     return -x
    >>> float(ops.RiscNeg()(2.0))
    -2.0
    """
    if not isinstance(op_name, str):
        raise CheckError(f'fallback takes an op\'s name, as in @fallback("OpName"), not {_text.brief(op_name)}.')
    op = registry.get(op_name).name

    def register(function: F) -> F:
        Adapter(op, function).parameters  # noqa: B018  (it checks them)
        with _lock:
            if (first := records.of(op).running.fallback) and first.is_final:
                raise CheckError(
                    f"{op} already has a fallback: {getattr(first.function, '__qualname__', first.function)}."
                )
            try:
                records.add(op, records.Running(fallback=as_fallback(op, function, is_final=True)))
            finally:
                _cache.records_changed()  # plans made so far chose the kernel
        return function

    return register
