"""Running the C++ compiler: from sources to one library."""

import concurrent.futures
import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf

from dynops._core import _text
from dynops._core._errors import LoadError
from dynops._tools.libraries import compiler_errors, old_sources

_FLAGS = ("-O2", "-fPIC", "-DNDEBUG", "-pipe")  # TensorFlow is built with NDEBUG, which changes its classes
_AT_ONCE = 4  # compilers; each takes about a gigabyte
_SECONDS_BETWEEN_LINES = 5.0  # of progress


def command() -> list[str]:
    """The compiler, as `CXX` names it."""
    named = os.environ.get("CXX", "").strip()
    words = [named] if shutil.which(named) else shlex.split(named) or ["c++"]
    if program := shutil.which(words[0]):
        return [program, *words[1:]]
    missing = f"CXX names {_text.brief(words[0])}, which is no program" if named else "There is no C++ compiler"
    raise LoadError(
        f"{missing}. Install g++ (apt install g++, or dnf install gcc-c++) or, on macOS, Clang "
        "(xcode-select --install); or set CXX to a compiler."
    )


def make_library(sources: Sequence[Path], flags: Sequence[str], work: Path, log: Path) -> tuple[Path, list[str]]:
    """Returns the library, which lies in `work`, and the files that the compiler read."""
    compiler, headers, library = command(), work / "include", work / "library"
    old_sources.write_headers(headers)
    objects = [work / f"{number}.o" for number in range(len(sources))]
    start = [*compiler, f"-I{headers}", *tf.sysconfig.get_compile_flags(), *_FLAGS, *flags, "-MD", "-MT", "object"]
    steps = [[*start, "-c", str(source), "-o", str(target)] for source, target in zip(sources, objects)]
    # A linker takes longer to read TensorFlow's library than the compiler takes over a source, and keeps only its
    # name. So it gets an empty library of that name.
    link_flags = tf.sysconfig.get_link_flags()
    stubs = [str(work / flag.removeprefix("-l:")) for flag in link_flags if flag.startswith("-l:")]
    steps += [[*compiler, "-shared", "-x", "c++", os.devnull, "-o", stub] for stub in stubs]
    link = [*compiler, "-shared", *map(str, objects), "-o", str(library), f"-L{work}"]
    link += ["-Wl,--no-as-needed"] if stubs else []

    run = _CompilerRun(_text.listing((source.name for source in sources), "and", 3), work, log)
    run.all_of(steps)
    run.all_of([[*link, *link_flags, *flags]])
    read = {os.path.abspath(name) for target in objects for name in _names_in_rule(target.with_suffix(".d"))}
    return library, sorted(name for name in read if not name.startswith(str(work)))


def _names_in_rule(file: Path) -> list[str]:
    """What the object depends on, from the rule that the compiler wrote for make."""
    rule = os.fsdecode(file.read_bytes()).replace("\\\n", " ").splitlines()[0].removeprefix("object:")
    return [re.sub(r"\\([ #])|\$(\$)", r"\1\2", name) for name in re.findall(r"(?:\\ |[^ ])+", rule)]


class _CompilerRun:
    """Runs commands side by side, shows progress, and leaves no process behind."""

    def __init__(self, title: str, work: Path, log: Path) -> None:
        self._title, self._work, self._log = _text.printable(title), work, log
        self._started = time.monotonic()
        self._processes: list[subprocess.Popen[bytes]] = []
        self._lock, self._is_stopped = threading.Lock(), False

    def all_of(self, commands: Sequence[Sequence[str]]) -> None:
        with concurrent.futures.ThreadPoolExecutor(min(_AT_ONCE, os.cpu_count() or 1)) as pool:
            try:
                waiting = {pool.submit(self._run, each) for each in commands}
                while waiting:
                    done, waiting = concurrent.futures.wait(waiting, _SECONDS_BETWEEN_LINES, "FIRST_COMPLETED")
                    for status, printed in (future.result() for future in done):
                        if status:
                            raise self._failure(status, printed)
                    if not done:
                        seconds = time.monotonic() - self._started
                        print(f"dynops: building {self._title} ({seconds:.0f} s)", file=sys.stderr, flush=True)
            except BaseException:
                self._stop()
                raise

    def _run(self, words: Sequence[str]) -> tuple[int, bytes]:
        with self._lock:
            if self._is_stopped:
                return 0, b""
            process = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=os.environ | {"LC_ALL": "C", "TMPDIR": str(self._work)},  # its errors are read in English
                start_new_session=True,  # so that one signal ends the programs that it starts too
            )
            self._processes.append(process)
        printed = process.communicate()[0]
        return process.returncode, printed

    def _stop(self) -> None:
        with self._lock:
            self._is_stopped = True
        for process in self._processes:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def _failure(self, status: int, printed: bytes) -> LoadError:
        self._log.write_bytes(printed)
        folders = tf.sysconfig.get_include(), str(self._work), "/usr/include", "/usr/lib", "/usr/bin"
        summary = compiler_errors.summary(printed.decode(errors="replace"), folders)
        lines = summary.splitlines() or [f"The compiler exits with {status}."]
        return LoadError("\n".join(map(_text.printable, [*lines, f"All that the compiler printed is in {self._log}."])))
