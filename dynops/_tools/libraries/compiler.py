"""Running the C++ compiler: from sources to one library."""

import concurrent.futures
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import tensorflow as tf

from dynops._core import _text
from dynops._core._errors import LoadError
from dynops._tools.libraries import compiler_errors, ingredients, old_sources
from dynops._tools.libraries.ingredients import Ingredients

_FLAGS = ("-O2", "-fPIC", "-DNDEBUG", "-pipe")  # TensorFlow is built with NDEBUG, which changes its classes
_SEARCH_ONLY = ("-E", "-v", "-x", "c++", os.devnull, "-o", os.devnull)  # prints the folders of headers
# Runs a command, and ends its whole session once standard input closes. That happens however this process ends.
_WATCHED = 'exec 3<&0; (read _ <&3; kill -s KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'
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


def make_library(sources: Sequence[Path], flags: Sequence[str], work: Path, log: Path) -> tuple[Path, Ingredients]:
    """Returns the library, which lies in `work`, and what it was made from."""
    compiler, headers, library = command(), work / "include", work / "library"
    old_sources.write_headers(headers)
    objects = [work / f"{number}.o" for number in range(len(sources))]
    start = [*compiler, f"-I{headers}", *tf.sysconfig.get_compile_flags(), *_FLAGS, *flags, "-MD", "-MT", "object"]
    beside = [f"-iquote{source.resolve().parent}" for source in sources if source.is_symlink()]
    steps = [[*compiler, f"-I{headers}", *tf.sysconfig.get_compile_flags(), *beside, *flags, *_SEARCH_ONLY]]
    steps += [[*start, *beside, "-c", str(source), "-o", str(target)] for source, target in zip(sources, objects)]
    # A linker takes longer to read TensorFlow's library than the compiler takes over a source, and keeps only its
    # name. So it gets an empty library of that name.
    link_flags = tf.sysconfig.get_link_flags()
    stubs = [str(work / flag.removeprefix("-l:")) for flag in link_flags if flag.startswith("-l:")]
    steps += [[*compiler, "-shared", "-x", "c++", os.devnull, "-o", stub] for stub in stubs]
    link = [*compiler, "-shared", *map(str, objects), "-o", str(library), f"-L{work}"]
    link += ["-Wl,--no-as-needed"] if stubs else []

    run = _CompilerRun(sources, work, log)
    searched, *_ = run.all_of(steps)
    (linked,) = run.all_of([[*link, *link_flags, *flags, "-Wl,-t"]])
    rules = (os.fsdecode(target.with_suffix(".d").read_bytes()) for target in objects)
    return library, ingredients.of(rules, searched, linked, flags, work)


class _CompilerRun:
    """Runs commands side by side, shows progress, and leaves no process behind."""

    def __init__(self, sources: Sequence[Path], work: Path, log: Path) -> None:
        self._sources, self._work, self._log = sources, work, log
        self._title = _text.printable(_text.listing((source.name for source in sources), "and", 3))
        self._started = time.monotonic()
        self._is_stopped = False

    def all_of(self, commands: Sequence[Sequence[str]]) -> list[str]:
        """Returns what each has printed."""
        watched, held = os.pipe()
        with (
            open(watched, "rb") as lifeline,
            concurrent.futures.ThreadPoolExecutor(min(_AT_ONCE, os.cpu_count() or 1)) as pool,
        ):
            try:
                futures = [pool.submit(self._run, each, lifeline) for each in commands]
                self._wait_for(set(futures))
            except BaseException:
                self._is_stopped = True
                raise
            finally:
                os.close(held)
        return [os.fsdecode(future.result()[1]) for future in futures]

    def _wait_for(self, waiting: set["concurrent.futures.Future[tuple[int, bytes]]"]) -> None:
        while waiting:
            done, waiting = concurrent.futures.wait(waiting, _SECONDS_BETWEEN_LINES, "FIRST_COMPLETED")
            for status, printed in (future.result() for future in done):
                if status:
                    raise self._failure(status, printed)
            if not done:
                seconds = time.monotonic() - self._started
                print(f"dynops: building {self._title} ({seconds:.0f} s)", file=sys.stderr, flush=True)

    def _run(self, words: Sequence[str], lifeline: BinaryIO) -> tuple[int, bytes]:
        if self._is_stopped:
            return 0, b""
        done = subprocess.run(
            ["/bin/sh", "-c", _WATCHED, "sh", *words],
            stdin=lifeline,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | {"LC_ALL": "C", "TMPDIR": str(self._work)},  # its errors are read in English
            start_new_session=True,  # so that one signal ends the programs that it starts too
        )
        return done.returncode, done.stdout

    def _failure(self, status: int, printed: bytes) -> LoadError:
        self._log.write_bytes(printed)
        folders = tf.sysconfig.get_include(), str(self._work), "/usr/include", "/usr/lib", "/usr/bin"
        # The linker also lists the files that it reads.
        text = "\n".join(line for line in printed.decode(errors="replace").splitlines() if not os.path.isfile(line))
        lines = compiler_errors.summary(text, folders).splitlines() or [f"The compiler exits with {status}."]
        lines += compiler_errors.hints(text, self._sources)
        return LoadError("\n".join(map(_text.printable, [*lines, f"All that the compiler printed is in {self._log}."])))
