"""Paths as users give them, and writing a copy all at once or not at all.

All work is done on local files. What only `tf.io.gfile` can reach is mirrored in a temporary folder.
"""

import contextlib
import fnmatch
import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import tensorflow as tf
from rich.console import Console
from rich.progress import DownloadColumn, Progress

from dynops._core import _text
from dynops._core._errors import ModelError

PathLike = str | bytes | os.PathLike[str]
Location = Path | str  # a string has a scheme, such as ram:// or gs://

gfile = tf.io.gfile
_SCHEME = re.compile(r"([a-zA-Z][\w+.-]+)://?")  # a Path keeps only one of the slashes
_DATA = re.compile(r"\.data-\d+-of-\d+$")
PART = re.compile(r"(\.meta|\.index|\.data-\d+-of-\d+)$")  # of a checkpoint, after its prefix
_SHOW_PROGRESS_FROM = 100 << 20


def error(path: PathLike, cause: str) -> ModelError:
    return ModelError(_text.printable(f"{os.fsdecode(path)}: {cause}."))


@contextlib.contextmanager
def file_errors(path: Location) -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        raise error(str(failure.filename or path), failure.strerror or str(failure)) from failure
    except UnicodeError as failure:
        raise error(path, "a name in it is not UTF-8") from failure
    except tf.errors.OpError as failure:
        raise error(path, _text.clip(failure.message, 200).rstrip(".")) from failure


@contextlib.contextmanager
def temporary_folder() -> Iterator[Path]:
    try:
        folder = tempfile.TemporaryDirectory()
    except OSError as failure:
        where = Path(failure.filename).parent if failure.filename else "TMPDIR"
        raise error(where, f"no temporary folder can be made ({failure.strerror})") from failure
    with folder as name:
        yield Path(name)


def unloadable(prefix: PathLike) -> str:
    """Why TensorFlow cannot read a checkpoint at this path, as a clause; or ""."""
    text = os.fsdecode(prefix)
    if text != text.encode(errors="replace").decode():
        return "a name in it is not UTF-8"
    if not fnmatch.fnmatchcase(text, text) or (os.sep == "/" and "\\" in text):
        return "it takes '[...]' and '\\' in a path for a pattern"
    return ""


@contextlib.contextmanager
def under_a_plain_name(prefix: Path) -> Iterator[Path]:
    """A prefix at which TensorFlow can read a checkpoint's index."""
    if not unloadable(prefix):
        yield prefix
        return
    with temporary_folder() as folder:
        for suffix in ("", ".index"):
            if (file := prefix.with_name(prefix.name + suffix)).is_file():
                (folder / f"checkpoint{suffix}").symlink_to(file.resolve())
        yield folder / "checkpoint"


def located(path: PathLike) -> Location:
    if not isinstance(path, str | bytes | os.PathLike):
        raise ModelError(f"A model's path must be a str, bytes or a Path, not {_text.brief(path)}.")
    text = os.fsdecode(path)
    found = _SCHEME.match(text)
    if not found or (not found[0].endswith("//") and found[1] not in gfile.get_registered_schemes()):
        return Path(text).expanduser()
    rest = text[found.end() :]
    if found[1] != "file" and rest != rest.encode(errors="replace").decode():
        raise error(text, "a name in it is not UTF-8")
    return Path("/", rest) if found[1] == "file" else f"{found[1]}://{rest.rstrip('/')}"


@contextlib.contextmanager
def mirrored(source: Location, with_data: bool) -> Iterator[Path]:
    """A local path with the source's contents. Without `with_data`, a checkpoint's data may have only its size."""
    if isinstance(source, Path):
        yield source
        return

    def fetch(remote: str, local: Path) -> None:
        if gfile.isdir(remote):
            local.mkdir()
            for name in {name.rstrip("/") for name in gfile.listdir(remote)}:
                fetch(f"{remote}/{name}", local / name)
        elif with_data or not _DATA.search(remote):
            gfile.copy(remote, str(local))
        else:
            local.touch()
            os.truncate(local, gfile.stat(remote).length)

    with temporary_folder() as folder:
        local = Path(folder, posixpath.basename(source))
        with file_errors(source):
            parent, prefix = posixpath.split(PART.sub("", source))
            if gfile.exists(f"{parent}/{prefix}.meta"):  # it names a checkpoint, by its prefix or by one of its files
                for name in {name for name in gfile.listdir(parent) if PART.sub("", name) == prefix}:
                    fetch(f"{parent}/{name}", local.with_name(name))
            elif gfile.exists(source) or gfile.isdir(source):
                fetch(source, local)
        try:
            yield local
        except ModelError as failure:
            raise type(failure)(str(failure).replace(str(local), _text.printable(source))) from None


def check_free(source: Location, *destinations: Location) -> None:
    """Refuses a destination that may not be written."""
    for destination in destinations:
        with file_errors(destination):
            if isinstance(destination, str):
                exists = gfile.exists(destination) or gfile.isdir(destination)
                is_inside = destination.startswith(f"{source}/")
            else:
                exists = os.path.lexists(destination) or os.path.lexists(destination.resolve())
                is_inside = isinstance(source, Path) and destination.resolve().is_relative_to(source.resolve())
        if exists or is_inside:
            raise error(destination, f"the destination {'exists already' if exists else 'is inside the source'}")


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


def copy(source: Path, target: Path, left_out: Collection[Path]) -> None:
    """Copies a file or a folder, and shows its progress if it is large."""
    paths = [path for path in (source, *(_contents(source) if source.is_dir() else ())) if path not in left_out]
    total = sum(path.stat().st_size for path in paths if path.is_file())
    columns = (*Progress.get_default_columns(), DownloadColumn())
    with Progress(*columns, console=Console(stderr=True), disable=total < _SHOW_PROGRESS_FROM) as progress:
        task = progress.add_task("Copying variables and assets", total=total)
        for path in paths:
            if path.is_dir():
                (target / path.relative_to(source)).mkdir()
                continue
            with path.open("rb") as reader, (target / path.relative_to(source)).open("wb") as writer:
                shutil.copyfileobj(progress.wrap_file(reader, task_id=task), writer, 1 << 20)


@contextlib.contextmanager
def staged(source: Location, destinations: Mapping[str, Location]) -> Iterator[Path]:
    """An empty folder to write in. If all goes well, what has these names there goes to its destination, in order."""
    *_, last = destinations.values()
    with file_errors(last):
        # On the destination's file system, so that one rename makes a whole folder appear.
        beside = next(p for p in last.resolve().parents if p.exists()) if isinstance(last, Path) else None
        with tempfile.TemporaryDirectory(prefix=".dynops-", dir=beside) as folder, contextlib.ExitStack() as undo:
            yield Path(folder)
            check_free(source, *destinations.values())
            for name, destination in destinations.items():
                draft = Path(folder, name)
                if isinstance(destination, Path):
                    destination.resolve().parent.mkdir(parents=True, exist_ok=True)
                    undo.callback(draft.rename(destination.resolve()).rename, draft)
                else:
                    undo.callback(_take_back, destination, draft.is_dir())
                    _upload(draft, destination)
            undo.pop_all()


def _upload(draft: Path, destination: str) -> None:
    """Such file systems cannot rename a folder at once. So the graph files go last."""
    for path in sorted([draft, *draft.rglob("*")], key=lambda p: (p.is_file(), p.suffix in (".pb", ".pbtxt", ".meta"))):
        remote = posixpath.join(destination, *path.relative_to(draft).parts)
        gfile.makedirs(remote) if path.is_dir() else gfile.copy(str(path), remote)


def _take_back(destination: str, is_folder: bool) -> None:
    with contextlib.suppress(tf.errors.OpError):
        gfile.rmtree(destination) if is_folder else gfile.remove(destination)
