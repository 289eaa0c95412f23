"""Builds, kept in the user's cache folder.

Each way to build has a folder, named after all that is known beforehand. In it, `read.json` tells what the compiler
and the linker last read. Each library is named after the state that those files had, and after its own contents.
"""

import contextlib
import hashlib
import json
import os
import shutil
import stat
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
from dynops._tools.libraries import compiler, trial
from dynops._tools.libraries.ingredients import Ingredients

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
    file = Path(os.path.expanduser(path)).absolute()  # a ".." after a link must stay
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
    for each in (root.parent, root):
        _make_private(each)
    try:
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


def _make_private(folder: Path) -> None:
    """Whoever can write there can have their code loaded."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError as error:
        raise LoadError(f"Cannot build in {folder}: {_text.failure(error)}") from error
    if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise LoadError(
            f"Others can write to the cache folder {folder}, so no library is loaded from it. Delete that folder, "
            "or set XDG_CACHE_HOME to one of your own."
        )
    with contextlib.suppress(OSError):  # it may be read-only
        folder.chmod(status.st_mode & 0o700)


def build_to(paths: Sequence[str], output: str, flags: Sequence[str]) -> Path:
    """`dynops build`. The output is replaced whole, so a process that has it loaded goes on."""
    sources, target = [*dict.fromkeys(map(existing_file, paths))], Path(output).expanduser().absolute()
    if others := [file.name for file in sources if not is_source(file)]:
        raise LoadError(f"{_text.printable(others[0])} is no C++ source: those end in {_text.listing(_SOURCES)}.")
    if target.name.lower().endswith((*_SOURCES, *_HEADERS, *_CUDA, ".py")) or target.is_dir():
        raise LoadError(f"The output must be a library, such as ops.so, and not {_text.printable(output)}.")
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".dynops-") as beside:
            library = Path(shutil.copy(built(sources, flags), Path(beside, "library")))
            if cause := trial.keeps_from_loading(library):
                raise LoadError(_text.printable(f"The library would not load, so nothing was written. {cause}"))
            os.replace(library, target)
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


def _library_name(state: str, library: Path) -> str:
    return f"{state}-{hashlib.sha256(library.read_bytes()).hexdigest()[:16]}.so"


def _kept(folder: Path) -> Path | None:
    try:
        state = Ingredients(**json.loads((folder / "read.json").read_bytes())).digest()
        return next((file for file in folder.glob(f"{state}-*.so") if file.name == _library_name(state, file)), None)
    except (OSError, ValueError, TypeError):  # there was no build, or a header is gone
        return None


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
        state, files = read.digest(), [*read.files, *read.findable()]
        has_changed = any(started < os.stat(file).st_ctime_ns <= time.time_ns() for file in files)
        library = folder / _library_name("unsure" if has_changed or not read.is_complete else state, made)
        os.replace(made, library)
        (work / "read.json").write_text(json.dumps(read._asdict()), encoding="utf-8")
        os.replace(work / "read.json", folder / "read.json")
    return library


def _drop_oldest(paths: Iterable[Path], kept: int) -> None:
    for path in sorted(paths, key=os.path.getmtime)[:-kept]:
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
