"""A SavedModel on disk: finding and reading its graph file, and writing a copy all at once or not at all."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf import message, text_format
from rich.console import Console
from rich.progress import DownloadColumn, Progress

from dynops import _text, _tf
from dynops._errors import ModelError

PathLike = str | os.PathLike[str]

BINARY, TEXT = "saved_model.pb", "saved_model.pbtxt"
# Protobuf can hold no more than the first; its text parser would take many minutes over the second.
LIMITS = {BINARY: 2 << 30, TEXT: 256 << 20}
_FINGERPRINT = "fingerprint.pb"
_SHOW_PROGRESS_FROM = 100 << 20
_KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")


class Model(NamedTuple):
    file: Path
    proto: Any  # a SavedModel message


def error(path: PathLike, cause: str) -> ModelError:
    return ModelError(_text.printable(f"{os.fspath(path)}: {cause}."))


@contextlib.contextmanager
def _os_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        raise error(str(failure.filename or path), failure.strerror or str(failure)) from failure


def _graph_file(path: Path) -> Path:
    if not path.exists():
        raise error(path, "no such file or folder")
    if not path.is_dir():
        if path.suffix.lower() in _KERAS_SUFFIXES:
            raise error(path, "this is a Keras file, not a SavedModel; make one with Keras's model.export(folder)")
        if path.name not in LIMITS or not path.is_file():
            raise error(path, f"not a SavedModel; give its folder, or its {BINARY} or {TEXT}")
        return path
    for name in LIMITS:
        if (path / name).is_file():
            return path / name
    if versions := [child for child in path.iterdir() if child.name.isdecimal() and child.is_dir()]:
        latest = max(versions, key=lambda child: int(child.name))
        raise error(path, f"this is a serving folder of numbered versions; give one of them, such as {latest}")
    raise error(path, f"not a SavedModel, because it has no {BINARY} or {TEXT}")


def read(path: PathLike) -> Model:
    with _os_errors(Path(path)):
        file = _graph_file(Path(path).expanduser())
        size, limit = file.stat().st_size, LIMITS[file.name]
        if size >= limit:
            raise error(file, f"the file is too large: {size >> 20:,} MiB, and the limit is {limit >> 20:,} MiB")
        content = file.read_bytes()
    if not content:
        raise error(file, "the file is empty")
    proto = _tf.SavedModel()
    try:
        if file.name == BINARY:
            proto.ParseFromString(content)
        else:
            text_format.Parse(content.decode("utf-8-sig"), proto)
    except UnicodeDecodeError:
        raise error(file, "the file is not UTF-8 text") from None
    except (message.DecodeError, text_format.ParseError, RecursionError) as failure:
        raise error(file, f"the file is truncated or corrupt ({_text.clip(str(failure), 120)})") from None
    if not proto.meta_graphs:
        raise error(file, "the file is truncated or no SavedModel, because it has no meta graph")
    return Model(file, proto)


def free_destination(model: Model, destination: PathLike) -> Path:
    """The destination, if it may be written."""
    path = Path(destination).expanduser()
    with _os_errors(path):
        if os.path.lexists(path) or os.path.lexists(path.resolve()):
            raise error(path, "the destination exists already")
        if path.resolve().is_relative_to(model.file.parent.resolve()):
            raise error(path, "the destination is inside the source")
    return path


def _contents(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Everything under a folder, parents first. Links are followed, so that the copy stands alone."""
    if folder.resolve() in above:
        raise error(folder, "this link leads to a folder that contains it")
    for path in sorted(folder.iterdir()):
        if not (path.is_dir() or path.is_file()):
            raise error(path, "this is a broken link or a special file, which cannot be copied")
        yield path
        if path.is_dir():
            yield from _contents(path, (*above, folder.resolve()))


def write(model: Model, destination: Path, changed: bool) -> None:
    """Copies the model's folder, with `model.proto` as its graph if that has `changed`."""
    source = model.file.parent
    stale = {source / name for name in (*LIMITS, _FINGERPRINT)} if changed else set()
    with _os_errors(destination):
        target = destination.resolve()
        paths = [path for path in _contents(source) if path not in stale]
        total = sum(path.stat().st_size for path in paths if path.is_file())
        columns = (*Progress.get_default_columns(), DownloadColumn())
        # Staged on the destination's file system, so that one rename makes the whole model appear.
        existing = next(parent for parent in target.parents if parent.exists())
        with (
            tempfile.TemporaryDirectory(prefix=".dynops-", dir=existing) as staging,
            Progress(*columns, console=Console(stderr=True), disable=total < _SHOW_PROGRESS_FROM) as progress,
        ):
            copy = Path(staging, "model")
            copy.mkdir()
            task = progress.add_task("Copying variables and assets", total=total)
            for path in paths:
                if path.is_dir():
                    (copy / path.relative_to(source)).mkdir()
                    continue
                with path.open("rb") as reader, (copy / path.relative_to(source)).open("wb") as writer:
                    shutil.copyfileobj(progress.wrap_file(reader, task_id=task), writer, 1 << 20)
            if changed:
                is_text = model.file.name == TEXT
                content = text_format.MessageToBytes(model.proto) if is_text else model.proto.SerializeToString()
                (copy / model.file.name).write_bytes(content)
            target.parent.mkdir(parents=True, exist_ok=True)
            copy.rename(free_destination(model, target))
