"""`dynops.load`: from sources or libraries to registered ops."""

import os
import re
import shlex
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import tensorflow as tf

from dynops._core import _cache, _text, _tf
from dynops._core._errors import LoadError
from dynops._core.schema import registry
from dynops._tools.libraries import building, trial


class LoadedLibrary(NamedTuple):
    file: Path
    ops: list[str]
    paths: list[Path]  # for `load`: its sources, or else the file
    flags: list[str]
    folder: str  # the working folder, from which a path in a flag starts


_loaded: dict[Path, LoadedLibrary] = {}
_lock = threading.RLock()


@_tf.no_autograph
def load(*paths: str | os.PathLike[str], flags: str | Iterable[str] = ()) -> list[str]:
    """Loads custom ops, so that `ops` and `raw_ops` have them, and returns their names.

    Args:
        paths: libraries, such as "ops.so", or C++ sources. The sources are built into one library, with the compiler
            that `CXX` names and TensorFlow's flags. The build is kept in the user's cache folder until a source, a
            header, a flag, the compiler or TensorFlow changes.
        flags: more flags for the compiler and the linker, such as ["-Iinclude", "-lz"].

    Raises:
        LoadError: a source does not compile, a library does not load, or one of its ops is registered already.

    With the source from docs/your-own-ops.md:

    >>> dynops.load("moving_sum.cc")
    ['MovingSum']
    >>> ops.MovingSum(window=2)([1.0, 2.0, 4.0]).numpy().tolist()
    [3.0, 6.0]
    """
    if not paths:
        raise LoadError('load takes the paths of C++ sources or of libraries, as in load("my_op.cc").')
    files = [*dict.fromkeys(map(building.existing_file, paths))]
    sources = [file for file in files if building.is_source(file)]
    words = shlex.split(flags) if isinstance(flags, str) else [*map(str, flags)]
    if words and not sources:
        raise LoadError("Flags are for building sources, but only libraries are named.")
    names = [name for file in files if file not in sources for name in _load_library(file.resolve(), [], [])]
    if sources:
        names += _load_library(building.built(sources, words), sources, words)
    return sorted(set(names))


def loaded() -> list[LoadedLibrary]:
    """All that `load` has brought into this process, in that order."""
    with _lock:
        return [*_loaded.values()]


def _load_library(file: Path, sources: list[Path], flags: list[str]) -> list[str]:
    shown = _text.listing((path.name for path in sources or [file]), "and", 3)
    with _lock:
        if sources and file in _loaded:  # a build's name changes with its contents
            return _loaded[file].ops
        if obstacle := trial.obstacle(file, bool(sources)):
            raise LoadError(_text.printable(f"Cannot load {shown}. {obstacle}"))
        if file not in _loaded:
            try:
                names = _tf.load_library(str(file)) or _named_in(file)
            except tf.errors.OpError as error:
                raise LoadError(_text.printable(f"Cannot load {shown}. {_text.clip(error.message, 300)}")) from None
            _loaded[file] = LoadedLibrary(file, names, sources or [file], flags, os.getcwd())
            _cache.records_changed()  # an op that had no kernel may have one now
        return _loaded[file].ops


def _named_in(library: Path) -> list[str]:
    """TensorFlow tells a library's ops only to whoever loads it first, but their names stand in the file."""
    contents = library.read_bytes()
    custom = (name for name in registry.listed() if not hasattr(tf.raw_ops, name))
    return [name for name in custom if re.search(rb"\b%b\0" % re.escape(name).encode(), contents)]
