"""Calling a function in a second process, which stays for later calls and ends with this one."""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dynops._core import _tf

_lock = threading.Lock()
_workers: dict[int, "subprocess.Popen[bytes]"] = {}  # by the process that has started it, since a fork cannot share one


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """What a function of dynops returns there, or None if that process dies of it."""
    with _lock:
        worker: Any = _workers.get(os.getpid()) or _workers.setdefault(os.getpid(), _started())
        try:
            pickle.dump((function, arguments), worker.stdin)
            worker.stdin.flush()
            return pickle.load(worker.stdout)
        except (EOFError, BrokenPipeError):
            _stop()
            return None
        except BaseException:  # such as Ctrl-C, after which the next call would get this one's answer
            _stop()
            raise


def _started() -> "subprocess.Popen[bytes]":
    settings = {"TF_ENABLE_ONEDNN_OPTS": str(int(_tf.uses_onednn())), "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
    return subprocess.Popen(
        [sys.executable, "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd=Path(__file__).parents[2],  # where it finds this copy of dynops, and no module of the program's
        env=os.environ | settings,
    )


@atexit.register
def _stop() -> None:
    if worker := _workers.pop(os.getpid(), None):
        worker.kill()
        worker.communicate()


def _serve() -> None:
    """Until the pipe is closed."""
    with open(os.dup(1), "wb", buffering=0) as answers:
        os.dup2(2, 1)  # whatever else is printed must not reach the pipe
        while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
            function, arguments = pickle.load(sys.stdin.buffer)
            pickle.dump(function(*arguments), answers)


if __name__ == "__main__":
    _serve()
