"""Builds, kept in the user's cache folder.

Each way to build has a folder, named after all that is known beforehand. In it, `read.json` lists the files that the
compiler last read, and each library is named after the contents that those files had.
"""

import contextlib
import hashlib
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import filelock
import platformdirs
import tensorflow as tf

import dynops
from dynops._core import _text
from dynops._core._errors import LoadError
from dynops._tools.libraries import compiler

_SOURCES = (".cc", ".cpp", ".cxx", ".c++", ".c")
_HEADERS = (".h", ".hh", ".hpp", ".hxx")
_CUDA = (".cu", ".cu.cc", ".cuh")
_ENVIRONMENT = ("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "COMPILER_PATH", "SDKROOT")  # that compilers read
_FOLDERS_KEPT = 64
_LIBRARIES_KEPT = 4  # in each folder


def existing_file(path: str | os.PathLike[str]) -> Path:
    """An absolute path to a source or a library."""
    if not isinstance(path, str | os.PathLike):
        raise LoadError(f"Give the paths of sources or libraries one by one, not {_text.brief(path)}.")
    file = Path(os.path.abspath(os.path.expanduser(path)))
    name = _text.printable(os.fspath(path))
    if file.name.lower().endswith(_CUDA):
        raise LoadError(f"{name} is a CUDA source, which dynops does not build; give its op a dynops.fallback instead.")
    if file.suffix.lower() in _HEADERS:
        raise LoadError(f"{name} is a header. Name only the sources that include it.")
    if not os.path.isfile(file):
        raise LoadError(f"{name} is a folder. Name the files in it." if os.path.isdir(file) else f"There is no {name}.")
    return file


def is_source(file: Path) -> bool:
    return file.suffix.lower() in _SOURCES


def built(sources: Sequence[Path], flags: Sequence[str]) -> Path:
    """The library of these sources, in the cache. It is built unless it is there."""
    root = platformdirs.user_cache_path("dynops") / "builds"
    folder = root / _key(sources, flags)
    try:
        root.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(exist_ok=True)
        if not (library := _kept(folder)):
            with _locked(folder):
                library = _kept(folder) or _build(sources, flags, folder)
            _drop_oldest(folder.glob("*.so"), _LIBRARIES_KEPT)
    except OSError as error:
        raise LoadError(f"Cannot build in {root}: {_text.failure(error)}") from error
    finally:
        with contextlib.suppress(OSError):  # the cache may be read-only, or another process may be clearing it too
            os.utime(folder)
            _drop_oldest(root.iterdir(), _FOLDERS_KEPT)
    return library


def build_to(paths: Sequence[str], output: str, flags: Sequence[str]) -> Path:
    """`dynops build`. The output is replaced whole, so a process that has it loaded goes on."""
    sources, target = [*dict.fromkeys(map(existing_file, paths))], Path(output).expanduser().absolute()
    if others := [file.name for file in sources if not is_source(file)]:
        raise LoadError(f"{_text.printable(others[0])} is no C++ source: those end in {_text.listing(_SOURCES)}.")
    if target.name.lower().endswith((*_SOURCES, *_HEADERS, *_CUDA, ".py")) or target.is_dir():
        raise LoadError(f"The output must be a library, such as ops.so, and not {_text.printable(output)}.")
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".dynops-") as beside:
            os.replace(shutil.copy(built(sources, flags), Path(beside, "library")), target)
    except OSError as error:
        raise LoadError(f"Cannot write {_text.printable(output)}: {error.strerror}.") from error
    return target


def _key(sources: Sequence[Path], flags: Sequence[str]) -> str:
    words = compiler.command()
    programs = [os.stat(program) for program in map(shutil.which, words) if program]
    known = [
        [*map(str, sources), *flags, os.getcwd() if flags else ""],  # a flag may hold a relative path
        [*words, *((program.st_size, program.st_mtime_ns) for program in programs)],
        [*map(os.environ.get, _ENVIRONMENT)],
        [dynops.__version__, tf.__version__, tf.version.GIT_VERSION, *tf.sysconfig.get_compile_flags()],
    ]
    return hashlib.sha256(json.dumps(known).encode()).hexdigest()[:24]


def _library_name(files: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for name in files:
        with open(name, "rb") as file:
            digest.update(os.fsencode(name) + hashlib.sha256(file.read()).digest())
    return f"{digest.hexdigest()[:24]}.so"


def _kept(folder: Path) -> Path | None:
    try:
        library = folder / _library_name(json.loads((folder / "read.json").read_bytes()))
    except (OSError, ValueError):  # there was no build, or a header is gone
        return None
    return library if library.exists() else None


def _locked(folder: Path) -> contextlib.AbstractContextManager[object]:
    lock = filelock.FileLock(folder / "lock")
    try:
        return lock.acquire(timeout=1)
    except filelock.Timeout:
        print("dynops: waiting for another process, which is building the same library", file=sys.stderr, flush=True)
        return lock.acquire()


def _build(sources: Sequence[Path], flags: Sequence[str], folder: Path) -> Path:
    for left in folder.glob("work-*"):  # by a process that was killed
        shutil.rmtree(left, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix="work-", ignore_cleanup_errors=True) as name:
        work = Path(name)
        started = work.stat().st_ctime_ns
        made, read = compiler.make_library(sources, flags, work, folder / "compiler.log")
        read += [os.path.abspath(flag) for flag in flags if os.path.isfile(flag)]  # objects and archives
        library = folder / _library_name(read)
        if any(started < os.stat(file).st_ctime_ns <= time.time_ns() for file in read):
            library = folder / f"{work.name.removeprefix('work-')}.so"  # a file changed meanwhile, so none may find it
        if not library.exists():
            os.replace(made, library)
        (work / "read.json").write_text(json.dumps(read), encoding="utf-8")
        os.replace(work / "read.json", folder / "read.json")
    return library


def _drop_oldest(paths: Iterable[Path], kept: int) -> None:
    for path in sorted(paths, key=os.path.getmtime)[:-kept]:
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
