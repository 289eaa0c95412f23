"""What the C library can tell of a kernel's memory.

It can fill fresh memory with a chosen byte, which then shows in outputs that were never written. And it leaves a trace
of an allocation that failed.
"""

import ctypes
import errno
import os
import platform
import signal
from collections.abc import Callable
from typing import Any

import numpy as np

from dynops._oplib.scripts import source
from dynops._oplib.scripts.script import Script
from dynops._tools.opcheck import child, jobs

CAN_FILL = platform.libc_ver()[0] == "glibc"
_M_PERTURB = -6
_BYTES = 0x3C, 0xB5
_ctypes: Any = source.Imported("ctypes", "import ctypes", "ctypes")


def script(call: Script) -> Script:
    """The same call on filled memory, with its outputs printed."""
    fill = _ctypes.CDLL(None).mallopt(_M_PERTURB, _BYTES[0])
    return Script([fill, *call.items, source.builtin("print")(source.Local("outputs"))])


def unwritten(call: Script) -> list[int]:
    """In a child: the outputs that change with the byte, and with nothing else."""
    first, second = (_on_filled(call, byte) for byte in _BYTES)
    changed = [at for at, (one, other) in enumerate(zip(first, second)) if one != other]
    for byte, earlier in [*zip(_BYTES, (first, second))] * 8:  # a random op differs here too
        again = _on_filled(call, byte) if changed else []
        changed = [at for at in changed if again[at : at + 1] == [earlier[at]]]
    return changed


def reads_out_of_bounds(call: Script, setup: int, output: int) -> bool:
    """In a child: whether an output that changes with the byte holds other memory than its own.

    Its own is filled during the call, with the byte's complement. The room around the inputs is filled while the first
    `setup` statements run, and freed memory holds the byte itself.
    """
    fill = _ctypes.CDLL(None).mallopt(_M_PERTURB, _BYTES[0])
    split = Script([*call.items[:setup], fill, *call.items[setup:]])
    first, second = (_on_filled(split, byte)[output : output + 1] for byte in (0x55, 0x99))
    return first != second or any(isinstance(each, bytes) and bytes(_BYTES[:1] * 4) in each for each in first)


def watching_for_lack(job: Callable[[], Any]) -> None:
    """In a child: runs a job that kills, and exits in a way that tells whether an allocation had just failed."""

    @ctypes.CFUNCTYPE(None, ctypes.c_int, use_errno=True)
    def on_death(number: int) -> None:
        os._exit(child.LACKS_MEMORY if ctypes.get_errno() == errno.ENOMEM else 1)

    for number in (signal.SIGSEGV, signal.SIGABRT):
        ctypes.CDLL(None).signal(number, on_death)  # Python's own handlers run too late
    job()


def _on_filled(call: Script, byte: int) -> list[Any]:
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_PERTURB, byte)
    try:
        arrays = jobs.attempt(call, with_arrays=True).arrays
    finally:
        mallopt(_M_PERTURB, 0)
    return [
        np.asarray(array).tolist() if array is None or array.dtype.hasobject else array.tobytes() for array in arrays
    ]
