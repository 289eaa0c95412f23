"""`dynops.fallback`."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from dynops import _cache, _text
from dynops._dispatch.substitute import Substitute
from dynops._errors import CheckError
from dynops._schema import registry, rules

F = TypeVar("F", bound=Callable[..., Any])

_lock = threading.Lock()


def fallback(op_name: str) -> Callable[[F], F]:
    """Registers the decorated function to stand in for an op wherever it has no native kernel.

    The function takes the op's inputs, and by name any of its attrs. It returns the outputs as
    `tf.raw_ops` would. It is traced without AutoGraph, for inputs of known rank and unknown sizes.

    Raises:
        UnknownOpError: there is no such op.
        Error: the op has a fallback already, or the function cannot take the op's inputs.
    """
    if not isinstance(op_name, str):
        raise CheckError(f'fallback takes an op\'s name, as in @fallback("OpName"), not {_text.brief(op_name)}.')
    op = registry.get(op_name).name

    def register(function: F) -> F:
        substitute = Substitute(op, function)
        substitute.body  # noqa: B018  (it checks the parameters)
        with _lock:
            if (first := rules.of(op).fallback) and not first.yields:
                raise CheckError(
                    f"{op} already has a fallback: {getattr(first.function, '__qualname__', first.function)}."
                )
            try:
                rules.rules(op).set(fallback=substitute)
            finally:
                _cache.clear()  # plans made so far chose the kernel
        return function

    return register
