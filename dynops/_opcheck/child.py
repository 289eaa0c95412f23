"""A child process that calls functions for us, under limits, and is replaced when it dies.

A process that has run an op has threads, and cannot fork. So a keeper (`keeper.py`) imports TensorFlow once, runs
nothing, and forks each child.
"""

import contextlib
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from dynops import _text
from dynops._errors import CheckError

R = TypeVar("R")

SECONDS = 12.0  # for one call; with oneDNN, an allocation that cannot succeed waits for ten
GIBIBYTES = 4
_SECONDS_TO_START = 300.0
# Collecting garbage would take a sixth of the time that TensorFlow's import does.
_KEEPER = "import gc, sys; gc.disable(); from dynops._opcheck import keeper; keeper.main(*sys.argv[1:])"
_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "-1",  # the parent may hold all of a GPU's memory
    "TF_CPP_MIN_LOG_LEVEL": "3",
    # Each thread's stack counts against the limit on memory.
    "TF_NUM_INTRAOP_THREADS": "2",
    "TF_NUM_INTEROP_THREADS": "4",
}


class DiedError(Exception):
    """Its message says how."""


class HungError(DiedError):
    pass


class Child:
    """`prepare` is called first in each new process."""

    def __init__(self, keeper: Connection, log: Path, prepare: Callable[[], Any]) -> None:
        self._keeper, self._log, self._prepare = keeper, log, prepare
        self.is_fresh = True

    def call(self, function: Callable[..., R], *arguments: Any, seconds: float = SECONDS) -> R:
        """Returns or raises what the function does there. All that goes either way must pickle."""
        if self.is_fresh:
            try:
                self._ask(self._prepare, (), _SECONDS_TO_START)
            except DiedError as death:
                raise CheckError(f"opcheck: a child process {death} while it was being set up.") from None
            self.is_fresh = False
        result: R = self._ask(function, arguments, seconds)
        return result

    def renew(self) -> None:
        if not self.is_fresh:
            self._keeper.send(None)
            self.is_fresh = True

    def _ask(self, function: Callable[..., Any], arguments: tuple[Any, ...], seconds: float) -> Any:
        try:
            self._keeper.send((pickle.dumps((function, arguments)), seconds))
            answer = self._keeper.recv()
        except (EOFError, ConnectionError):
            raise CheckError(f"opcheck cannot start its child processes{self._last_words()}.") from None
        if isinstance(answer, bytes):
            result, error = pickle.loads(answer)
            if error is not None:
                raise error
            return result
        self.is_fresh = True
        if answer is None:
            raise HungError(f"gives no answer in {seconds:g} seconds")
        how = f"dies of {signal.Signals(-answer).name}" if answer < 0 else f"exits with {answer}"
        raise DiedError(how + self._last_words())

    def _last_words(self) -> str:
        with self._log.open("rb") as log:
            log.seek(max(0, self._log.stat().st_size - 20_000))
            lines = log.read().decode(errors="replace").splitlines()
        # A failed CHECK begins with an F and ends its prefix with a bracket. A stack trace follows it.
        fatal = [line.partition("] ")[2] for line in lines if line.startswith("F0") or ": F " in line]
        return "".join(f" ({_text.clip(line, 200)})" for line in (fatal or lines)[-1:])


@contextlib.contextmanager
def started(prepare: Callable[[], Any]) -> Iterator[Child]:
    if not hasattr(os, "fork"):
        raise CheckError("opcheck needs a system that can fork a process, such as Linux.")
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    ours, theirs = multiprocessing.Pipe()
    with ours, tempfile.TemporaryDirectory(prefix="dynops-opcheck-") as folder:
        log = Path(folder, "stderr")
        with theirs, log.open("ab") as stderr:
            keeper = subprocess.Popen(
                [sys.executable, "-c", _KEEPER, str(theirs.fileno()), str(GIBIBYTES << 30), folder],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
                env=os.environ | _ENVIRONMENT | {"PYTHONPATH": path},
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # so that Ctrl-C reaches only us, and one signal ends them all
            )
        try:
            yield Child(ours, log, prepare)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(keeper.pid, signal.SIGKILL)
            keeper.wait()
