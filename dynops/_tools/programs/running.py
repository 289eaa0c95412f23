"""`dynops run`: a program as `python` would run it, with dynops installed once it has imported TensorFlow."""

import atexit
import builtins
import importlib
import importlib.machinery
import importlib.util
import logging
import os
import pkgutil
import runpy
import subprocess
import sys
import types
from collections.abc import Sequence
from pathlib import Path

import wrapt

import dynops
from dynops._core import _text

_LOG = "dynops._repairs.log"
_LINES_SHOWN = 5
_HEADINGS = {True: "TensorFlow could not have run these:", False: "These may differ from TensorFlow's numbers:"}
_IS_SAFE = getattr(sys.flags, "safe_path", sys.flags.isolated)  # Python then puts no folder first on the path


def refusal_of_skip(ops: Sequence[str]) -> str:
    """Why `install` would refuse these names, or "". Only another process can ask before the program's imports."""
    command = [sys.executable, "-m", __name__, *ops]
    return subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[3]).stdout.strip()


def _summarize(process: int) -> None:
    """In plain text, since by now the program's modules may have the names of those that would draw a table."""
    if os.getpid() != process or _LOG not in sys.modules or not (found := sys.modules[_LOG].so_far()):
        return
    lines = [f"dynops stood in for {_text.count(len({op for op, _, _ in found}), 'op')}."]
    for fails, heading in _HEADINGS.items():
        group = [(op, cause, places) for op, cause, places in found if cause.fails == fails]
        lines += ["", heading] if group else []
        for op, cause, places in group:
            more = [f"and {len(places) - _LINES_SHOWN} more"] if len(places) > _LINES_SHOWN else []
            lines += [f"  {op}: {cause.text}", *(f"    {place}" for place in (*places[:_LINES_SHOWN], *more))]
    print(*map(_text.printable, lines), sep="\n", file=sys.stderr)


def _install_with_tensorflow(skip: Sequence[str]) -> None:
    """In two steps, since the import of `dynops._core._tf` may be the one that brings TensorFlow."""

    def install(_: types.ModuleType) -> None:
        importlib.import_module("dynops._tools.programs.hooks").install_skipping(skip)

    wrapt.register_post_import_hook(install, "dynops._core._tf")
    wrapt.register_post_import_hook(lambda _: importlib.import_module("dynops._core._tf"), "tensorflow")


def _put_first(folder: str) -> None:
    """Makes it the first on the path. Its modules win over those of the same names that dynops has imported."""
    sys.path.insert(0, folder)
    names = list(sys.modules)
    ours = names[names.index("site") + 1 :] if "site" in names else names  # Python itself has imported the others
    tops = {name.partition(".")[0] for name in ours} - {"dynops", "__main__", *sys.builtin_module_names}
    own = {top for top in tops if getattr(importlib.machinery.PathFinder.find_spec(top, [folder]), "origin", None)}
    for name in ours:
        if name.partition(".")[0] in own:
            del sys.modules[name]


class _ScriptLoader(importlib.machinery.SourceFileLoader):
    def path_stats(self, path: str) -> dict[str, float]:
        raise OSError  # so that no bytecode is cached


def _run_script(main: types.ModuleType, path: str) -> None:
    """runpy would put one path into both `sys.argv` and `__file__`, where Python makes the second absolute."""
    main.__file__ = path = os.path.join(os.getcwd(), path)
    vars(main)["__cached__"] = None
    is_compiled = path.endswith(".pyc")
    loader = (importlib.machinery.SourcelessFileLoader if is_compiled else _ScriptLoader)("__main__", path)
    main.__loader__ = loader
    loader.exec_module(main)


def _start(program: str, is_module: bool) -> None:
    """In a new `__main__`, which lasts until the process ends."""
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    run_as_main = runpy._run_module_as_main  # type: ignore[attr-defined]  # the function that Python itself calls
    if is_module:
        if not _IS_SAFE:
            _put_first(os.getcwd())
        run_as_main(program)
    elif pkgutil.get_importer(program):  # a folder or a zip file
        _put_first(os.path.join(os.getcwd(), program))
        run_as_main("__main__", alter_argv=False)
    else:
        if not _IS_SAFE:
            _put_first(os.path.dirname(os.path.realpath(program)))
        _run_script(main, program)


def _programs_own(frames: types.TracebackType | None) -> types.TracebackType | None:
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(
        (__name__, "importlib", "_frozen_import")
    ):
        frames = frames.tb_next
    return frames


def run(program: str, arguments: Sequence[str], is_module: bool, skip: Sequence[str]) -> None:
    """Whatever ends the program ends the caller too."""
    if not _IS_SAFE:
        del sys.path[0]  # the folder that Python has put there for dynops
    _install_with_tensorflow(skip)
    logging.getLogger("dynops").propagate = False  # the summary tells all, and nothing is told twice
    logging.getLogger("dynops").addHandler(logging.NullHandler())
    atexit.register(_summarize, os.getpid())  # which comes after the program's threads and its own exit handlers
    sys.argv[:] = "-m" if is_module else program, *arguments
    try:
        _start(program, is_module)
    except SystemExit:
        raise
    except BaseException as error:
        error.__traceback__ = _programs_own(error.__traceback__)
        sys.excepthook(type(error), error, error.__traceback__)
        sys.excepthook = lambda *_: None  # Python then exits as it does for this error, without our frames
        raise


if __name__ == "__main__":  # for `refusal_of_skip`
    try:
        dynops.install(skip=sys.argv[1:])
    except dynops.UnknownOpError as refusal:
        print(refusal)
