"""`dynops run`: a program as `python` would run it, with dynops installed once it has imported TensorFlow."""

import atexit
import importlib
import importlib.machinery
import os
import runpy
import sys
import types
import zipfile
from collections.abc import Sequence

import wrapt
from rich.console import Console

from dynops import _text
from dynops._display import Block, Code, Displayable, show

_STAND_INS = "dynops._dispatch.stand_ins"
_LINES_SHOWN = 5


class _Summary(Displayable):
    def __init__(self, found: list[tuple[str, str, list[str]]]) -> None:
        self._found = found

    def _blocks(self) -> list[Block]:
        blocks: list[Block] = [f"dynops stood in for {_text.count(len({op for op, _, _ in self._found}), 'op')}."]
        for op, cause, lines in self._found:
            more = [f"and {len(lines) - _LINES_SHOWN} more"] if len(lines) > _LINES_SHOWN else []
            blocks.append(Code("\n    ".join([f"{op}: {cause}", *lines[:_LINES_SHOWN], *more])))
        return blocks


def _summarize(process: int) -> None:
    if os.getpid() == process and _STAND_INS in sys.modules and (found := sys.modules[_STAND_INS].so_far()):
        show(_Summary(found), Console(stderr=True))


def _install_with_tensorflow() -> None:
    """In two steps, since the import of `dynops._tf` may be the one that brings TensorFlow."""
    wrapt.register_post_import_hook(lambda _: importlib.import_module("dynops._programs.hooks").install(), "dynops._tf")
    wrapt.register_post_import_hook(lambda _: importlib.import_module("dynops._tf"), "tensorflow")


class _ScriptLoader(importlib.machinery.SourceFileLoader):
    def path_stats(self, path: str) -> dict[str, float]:
        raise OSError  # so that no bytecode is cached


def _run_script(path: str) -> None:
    """runpy would put one path into both `sys.argv` and `__file__`, where Python makes the second absolute."""
    if os.path.isdir(path) or zipfile.is_zipfile(path):
        del sys.path[0]
        runpy.run_path(path, run_name="__main__")
        return
    sys.path[0] = os.path.dirname(os.path.realpath(path))
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__ = os.path.abspath(path)
    module.__loader__ = loader = _ScriptLoader("__main__", module.__file__)
    loader.exec_module(module)


def _programs_own(frames: types.TracebackType | None) -> types.TracebackType | None:
    while frames and frames.tb_frame.f_globals["__name__"].startswith(
        (__name__, "runpy", "importlib", "_frozen_import")
    ):
        frames = frames.tb_next
    return frames


def run(program: str, arguments: Sequence[str], is_module: bool) -> None:
    """Whatever ends the program ends the caller too."""
    _install_with_tensorflow()
    atexit.register(_summarize, os.getpid())  # which comes after the program's threads and its own exit handlers
    sys.argv[:] = program, *arguments
    try:
        if is_module:
            sys.path[0] = os.getcwd()
            runpy.run_module(program, run_name="__main__", alter_sys=True)
        else:
            _run_script(program)
    except SystemExit:
        raise
    except BaseException as error:
        error.__traceback__ = _programs_own(error.__traceback__)
        sys.excepthook(type(error), error, error.__traceback__)
        sys.excepthook = lambda *_: None  # Python then exits as it does for this error, without our frames
        raise
