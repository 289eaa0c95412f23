"""Loading a library in a fork of this process first. Nothing that it has registered can be taken back."""

import collections
import ctypes
import os
import re
import signal
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

from dynops._core import _text
from dynops._core.schema import kernels
from dynops._core.schema.kernels import Kernel
from dynops._tools.libraries import causes

_SECONDS = 60
_RESTART = "TensorFlow cannot unload a library, so restart Python to use the new build."


def obstacle(library: Path, is_our_build: bool) -> str:
    """Why the library must not be loaded into this process, or ""."""
    return _in_a_fork(lambda: _tried(library, is_our_build))


def keeps_from_loading(library: Path) -> str:
    """Why a library that we have built could not be loaded, or ""."""
    return _in_a_fork(lambda: _refusal(library, is_our_build=True))


def _in_a_fork(attempt: Callable[[], str]) -> str:
    if not hasattr(os, "fork"):
        return ""
    with tempfile.TemporaryFile() as answer, tempfile.TemporaryFile() as log:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # about threads, of which the fork needs none
            pid = os.fork()
        if pid == 0:
            try:
                for descriptor in (1, 2):
                    os.dup2(log.fileno(), descriptor)
                for number in (signal.SIGALRM, signal.SIGINT, signal.SIGSEGV, signal.SIGABRT):
                    signal.signal(number, signal.SIG_DFL)
                signal.alarm(_SECONDS)
                os.write(answer.fileno(), attempt().encode(errors="backslashreplace"))
                os._exit(0)
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        said = answer if status == 0 else log
        said.seek(0)
        text = said.read(100_000).decode(errors="replace")
    return text if status == 0 else _cause_of_death(status, text)


def _is_loaded(path: str) -> bool:
    try:
        return bool(ctypes.CDLL(path, os.RTLD_NOLOAD))
    except OSError:
        return False


def _refusal(library: Path, is_our_build: bool) -> str:
    try:
        ctypes.CDLL(str(library))  # unlike tf.load_op_library, this ends the process at an op that is there already
    except OSError as error:
        return causes.of(library, str(error), is_our_build)
    return ""


def _tried(library: Path, is_our_build: bool) -> str:
    if _is_loaded(str(library)):
        # The loader knows a library by the text of its path, and under any other text by its file.
        is_same_file = _is_loaded(f"{library.parent}/./{library.name}")
        return "" if is_same_file else f"An earlier build was loaded from this path. {_RESTART}"
    before = kernels.registered()
    if refusal := _refusal(library, is_our_build):
        return refusal
    counts = collections.Counter(kernel.op for kernel in kernels.registered())
    counts.subtract(kernel.op for kernel in before)
    earlier = [kernel for kernel in before if counts[kernel.op]]
    for op in dict.fromkeys(kernel.op for kernel in earlier):
        own = [kernel for kernel in earlier if kernel.op == op]
        if _clashes(own, kernels.of(op)) > _clashes(own, own):
            return f"It has a kernel for {op}, which has such a kernel already. {_RESTART}"
    return ""


def _clashes(some: list[Kernel], others: list[Kernel]) -> int:
    """The number of pairs between which TensorFlow could not choose, for some call."""

    def clash(one: Kernel, other: Kernel) -> bool:
        if (one.device_type, one.label, one.priority) != (other.device_type, other.label, other.priority):
            return False
        types = {constraint.name: set(constraint.allowed_values.list.type) for constraint in one.constraint}
        shared = (constraint for constraint in other.constraint if constraint.name in types)
        return all(types[each.name].intersection(each.allowed_values.list.type) for each in shared)

    return sum(clash(one, other) for one in some for other in others)


def _cause_of_death(status: int, printed: str) -> str:
    if registered := re.search(r"ALREADY_EXISTS: Op with name (\w+)", printed):
        return f"The op {registered[1]} is registered already. {_RESTART} If it is another op, rename yours."
    if refused := re.search(r"INVALID_ARGUMENT: (.*)", printed):
        return f"TensorFlow refuses one of its ops: {_text.clip(refused[1], 300).removesuffix(')')}."
    if status == -signal.SIGALRM:
        return f"Loading it takes more than {_SECONDS} seconds."
    how = signal.Signals(-status).name if status < 0 else f"the status {status}"
    last = "".join(f" ({_text.clip(line, 200)})" for line in printed.splitlines()[-1:])
    return f"Loading it ends the process with {how}{last}."
