"""The command `dynops`."""

import argparse
import contextlib
import dataclasses
import io
import json
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import wrapt

import dynops
from dynops._core import _text

# Deferred, so that --help and --version answer at once, and so that `run` leaves these imports to its program.
_console = wrapt.lazy_import("rich.console")
_display = wrapt.lazy_import("dynops._tools.display")
tf = wrapt.lazy_import("tensorflow")
_tf = wrapt.lazy_import("dynops._core._tf")
_errors = wrapt.lazy_import("dynops._core._errors")
_imports = wrapt.lazy_import("dynops._tools.user_modules")
_building = wrapt.lazy_import("dynops._tools.libraries.building")
_running = wrapt.lazy_import("dynops._tools.programs.running")
_results = wrapt.lazy_import("dynops._tools.discovery.shown_results")

_PIPED_WIDTH = 120


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="dynops",
        description="Find, build and test TensorFlow ops; run programs on them; check and upgrade stored models.",
        epilog="Exit status: 0 success, 1 problems found or no match, 2 bad input.",
    )
    parser.add_argument("--version", action="version", version=f"dynops {dynops.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_flag(sub: argparse.ArgumentParser) -> None:
        text = "pass a flag to the C++ compiler, as in --flag=-Iinclude"
        sub.add_argument("--flag", action="append", default=[], dest="flags", metavar="FLAG", help=text)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
        sub.add_argument("--json", action="store_true", help="print JSON instead of tables")
        loaded = "load custom ops first, from a library or from a C++ source"
        sub.add_argument("--load", action="append", default=[], metavar="FILE", help=loaded)
        add_flag(sub)
        imported = "import a module first, for its ops, records, gradients or fallbacks"
        sub.add_argument("--import", action="append", default=[], dest="modules", metavar="MODULE", help=imported)
        return sub

    show = command("show", "describe an op, with an example")
    show.add_argument("--run", action="store_true", help="run the example, and print its results too")
    opcheck = command("opcheck", "look for crashes, hangs, and wrong shapes and gradients in an op")
    for sub in (show, opcheck):
        sub.add_argument("op", metavar="OP", help="its name, such as MatMul")
    search = command("search", "find ops by what they are for")
    search.add_argument("text", nargs="+", metavar="TEXT")
    search.add_argument("--dtype", help="only ops that run on this dtype")
    search.add_argument("--device", help="only ops that run on CPU, GPU, TPU or XLA")
    search.add_argument("--differentiable", action=argparse.BooleanOptionalAction, help="only ops with a gradient")
    summary = "build custom ops into a library that needs no dynops"
    build = commands.add_parser("build", help=summary, description=summary.capitalize() + ".")
    build.add_argument("sources", nargs="+", metavar="SOURCE", help="a C++ file")
    build.add_argument("-o", "--output", required=True, metavar="LIBRARY.so")
    add_flag(build)
    summary = "run a Python program with dynops installed"
    described = "R" + summary[1:] + ". The exit status is its own."
    run = commands.add_parser("run", help=summary, description=described, allow_abbrev=False)
    skipped = "leave this op wholly to TensorFlow"
    run.add_argument("--skip", action="append", default=[], metavar="OP", help=skipped)
    run.add_argument("-m", action="store_true", dest="is_module", help="PROGRAM is a module, as for python -m")
    run.add_argument("program", metavar="PROGRAM", help="a script")
    run.add_argument("arguments", nargs="*", metavar="ARGS", help="passed on as they are")
    model = "a SavedModel, serving folder, archive, frozen graph, .meta file or checkpoint folder"
    check = command("check", "report what keeps a model from running")
    check.add_argument("path", metavar="PATH", help=model)
    upgrade = command("upgrade", "copy a model, and replace the nodes that cannot run")
    upgrade.add_argument("source", metavar="SOURCE", help=model)
    upgrade.add_argument("destination", metavar="DESTINATION", help="a path that does not exist yet")
    upgrade.add_argument("--clear-devices", action="store_true", help="unpin nodes from devices that are not here")
    upgrade.add_argument("--drop-optimizer", action="store_true", help="drop optimizer slots that cannot be loaded")
    for sub in (check, upgrade):
        for side, text in (("input", "take this node for a placeholder"), ("output", "keep only what this node needs")):
            sub.add_argument(f"--{side}", action="append", default=[], dest=f"{side}s", metavar="NODE", help=text)
    return parser


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """Drops what is written to stderr. Some of TensorFlow's start-up lines obey no log level."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with open(os.devnull, "wb") as null, os.fdopen(os.dup(2), "wb") as original:
        os.dup2(null.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 2)


def _run(options: argparse.Namespace) -> tuple[Any, bool]:
    """The command's report, and whether it is good news."""
    if options.load:
        dynops.load(*options.load, flags=options.flags)
    if options.modules:
        sys.path.append(os.getcwd())  # as under `python -m`, a user's module is found beside them
        _imports.import_modules(options.modules)
    if options.command == "opcheck":
        checked = dynops.opcheck(options.op, imports=options.modules)
        return checked, checked.ok
    if options.command == "show":
        return (_results.with_results if options.run else dynops.describe)(options.op), True
    if options.command == "search":
        filters = {name: getattr(options, name) for name in ("dtype", "device", "differentiable")}
        found = dynops.search(" ".join(options.text), **filters)
        return found, bool(found)
    if options.command == "check":
        report = dynops.check_model(options.path, inputs=options.inputs, outputs=options.outputs)
        return report, report.ok
    repairs = {name: getattr(options, name) for name in ("clear_devices", "drop_optimizer", "inputs", "outputs")}
    return dynops.upgrade_model(options.source, options.destination, **repairs), True


def _split(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Our own arguments, and those that `run` passes on. As for Python, the program's name ends the options."""
    if arguments[:1] != ["run"]:
        return arguments, []
    at = 1
    while at < len(arguments) and arguments[at].startswith("-"):
        if arguments[at].startswith("-m") and arguments[at] != "-m":
            return [*arguments[:at], "-m", arguments[at][2:]], arguments[at + 1 :]
        at += 2 if arguments[at] == "--skip" else 1
    return arguments[: at + 1], arguments[at + 1 :]


def main(arguments: Sequence[str] | None = None) -> int:
    ours, passed_on = _split(list(sys.argv[1:] if arguments is None else arguments))
    options = (parser := _parser()).parse_args(ours)
    if options.command == "run":
        if not (options.is_module or os.path.exists(options.program)):
            parser.error(f"there is no file {_text.brief(options.program)}")
        if options.skip and (refusal := _running.refusal_of_skip(options.skip)):
            parser.error(_text.printable(refusal))
        _running.run(options.program, passed_on, options.is_module, options.skip)
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that an upgrade clears up after itself
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _silenced():
            tf.config.list_logical_devices()
            _tf.uses_onednn()  # on an old TensorFlow, asking prints the line about oneDNN again
        if options.command == "build":
            _building.build_to(options.sources, options.output, options.flags)
            return 0
        report, good = _run(options)
    except KeyboardInterrupt:
        print("dynops: interrupted", file=sys.stderr)
        return 130
    except dynops.Error as error:
        lines = str(error).split("\n") if isinstance(error, dynops.LoadError) else [str(error)]
        print("dynops:", "\n".join(map(_text.printable, lines)), file=sys.stderr)
        return 1 if isinstance(error, _errors.UnrepairableError) else 2
    console = _console.Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH)
    if options.json:
        console.out(json.dumps(report, indent=2, default=dataclasses.asdict), highlight=False)
    else:
        _display.show(report, console)
    return 0 if good else 1
