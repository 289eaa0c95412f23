"""A child process that calls functions for us, under limits, and is replaced when it dies.

A process that has run an op has threads, and cannot fork. So a server (`fork_server.py`) imports TensorFlow once, runs
nothing, and forks each child.
"""

import contextlib
import multiprocessing
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from dynops._core import _text
from dynops._core._errors import CheckError

R = TypeVar("R")

SECONDS = 12.0  # for one call; with oneDNN, an allocation that cannot succeed waits for ten
GIBIBYTES = 4
LACKS_MEMORY = 112  # a status with which a child may exit
_SECONDS_TO_START = 300.0
_OF_MEMORY = re.compile(r"std::bad_alloc|pthread_create\(\) failed")  # a thread needs a stack
# TensorFlow imports in half the time if no garbage is collected and Keras is left out.
# It then has no tensorflow.keras, which a user's modules may import.
_WITHOUT_KERAS = 'sys.modules["keras"] = None; import tensorflow; del sys.modules["keras"]'
_SERVER = """import gc, sys; gc.disable(); {}
from dynops._tools.opcheck import fork_server; sys.path[:] = filter(None, sys.path); fork_server.main(*sys.argv[1:])"""
_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "-1",  # the parent may hold all of a GPU's memory
    "TF_CPP_MIN_LOG_LEVEL": "3",
    # Each thread's stack counts against the limit on memory.
    "TF_NUM_INTRAOP_THREADS": "2",
    "TF_NUM_INTEROP_THREADS": "4",
}


class DiedError(Exception):
    """Its message says how."""

    is_of_limit = False  # the process has used up its time or its memory

    @property
    def is_of_heap(self) -> bool:
        """Whether the allocator has found its own data damaged."""
        return bool(re.search(r"corrupt|(free|malloc|munmap_chunk|realloc)\w*\(\)", str(self)))

    @property
    def is_certain(self) -> bool:
        """Whether the same call ends so in any process, wherever things lie in memory."""
        return self.is_of_limit or not (self.is_of_heap or re.search("SIGSEGV|SIGBUS", str(self)))


class HungError(DiedError):
    is_of_limit = True


class OutOfMemoryError(DiedError):
    is_of_limit = True

    def __str__(self) -> str:
        return f"needs more than {GIBIBYTES} GiB of memory"


class Child:
    """`prepare` is called first in each new process."""

    def __init__(self, server: Connection, folder: str, prepare: Callable[[], Any]) -> None:
        self._server, self._log, self._prepare = server, Path(folder, "stderr"), prepare
        self.folder, self.copies = folder, os.path.join(folder, "copies")  # all that the children write goes here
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
            self._server.send(None)
            self.is_fresh = True

    def kills_a_new_interpreter(self, script: str) -> bool:
        """As when a user runs it, and not in a fork."""
        file = Path(self.folder, "opcheck_script.py")
        file.write_text(script, encoding="utf-8")
        try:
            done = subprocess.run(
                [sys.executable, file],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=_environment(self.folder),
                timeout=_SECONDS_TO_START,
            )
        except subprocess.TimeoutExpired:
            return False
        return done.returncode < 0

    def _ask(self, function: Callable[..., Any], arguments: tuple[Any, ...], seconds: float) -> Any:
        try:
            self._server.send((pickle.dumps((function, arguments)), seconds))
            answer = self._server.recv()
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
        if answer == LACKS_MEMORY or _OF_MEMORY.search(self._last_words()):
            raise OutOfMemoryError
        how = f"dies of {signal.Signals(-answer).name}" if answer < 0 else f"exits with {answer}"
        raise DiedError(how + self._last_words())

    def _last_words(self) -> str:
        with self._log.open("rb") as log:
            log.seek(max(0, self._log.stat().st_size - 20_000))
            lines = log.read().decode(errors="replace").splitlines()
        # A failed CHECK begins with an F and ends its prefix with a bracket. A stack trace follows it.
        fatal = [line.partition("] ")[2] for line in lines if line.startswith("F0") or ": F " in line]
        return "".join(f" ({_text.clip(line, 200)})" for line in (fatal or lines)[-1:])


def _environment(folder: str) -> dict[str, str]:
    """Its path lacks the working folder, where a file of any name may lie. It holds dynops, even from there."""
    path = [entry for entry in map(os.path.abspath, sys.path) if entry != os.getcwd()]
    path.append(str(Path(__file__).parents[3]))
    return os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(dict.fromkeys(path)), "TMPDIR": folder}


def _start_server(connection: Connection, folder: str, log: Path, with_keras: bool) -> "subprocess.Popen[bytes]":
    program = _SERVER.format("import tensorflow" if with_keras else _WITHOUT_KERAS)
    with log.open("ab") as stderr:
        return subprocess.Popen(
            [sys.executable, "-c", program, str(connection.fileno()), str(GIBIBYTES << 30), folder],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            cwd=folder,
            env=_environment(folder),
            pass_fds=[connection.fileno()],
            start_new_session=True,  # so that Ctrl-C reaches only us, and one signal ends them all
        )


@contextlib.contextmanager
def started(prepare: Callable[[], Any], with_keras: bool = False) -> Iterator[Child]:
    if not hasattr(os, "fork"):
        raise CheckError("opcheck needs a system that can fork a process, such as Linux.")
    ours, theirs = multiprocessing.Pipe()
    with ours, tempfile.TemporaryDirectory(prefix="dynops-opcheck-") as folder:
        log = Path(folder, "stderr")
        with theirs:
            server = _start_server(theirs, folder, log, with_keras)
        try:
            yield Child(ours, folder, prepare)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()
