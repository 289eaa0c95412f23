"""The forms in which people have a model, each found by its path and written back as it was."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf import text_format

from dynops._core import _text, _tf
from dynops._core._errors import ModelError
from dynops._tools.models import archives, paths, reading, states
from dynops._tools.models.paths import PART, Location, error

SAVED_MODEL, SERVING, ARCHIVE, FROZEN, CHECKPOINT = "SavedModel", "serving folder", "archive", "GraphDef", "checkpoint"
META_LOADER = "tf.compat.v1.train.import_meta_graph"

_NAMES = BINARY, TEXT = "saved_model.pb", "saved_model.pbtxt"
_KINDS = {SAVED_MODEL: _tf.SavedModel, FROZEN: tf.compat.v1.GraphDef, CHECKPOINT: tf.compat.v1.MetaGraphDef}
_STATE = "checkpoint"  # the file in which a Saver lists its checkpoints
_DRAFT = "model"


@dataclasses.dataclass
class GraphFile:
    """One file with graphs in it."""

    path: Path
    form: str  # SAVED_MODEL, FROZEN or CHECKPOINT
    proto: Any  # a SavedModel or a MetaGraphDef; a bare GraphDef is wrapped in the latter
    is_text: bool
    checkpoint: Path | None = None  # the prefix of the variables that go with it
    label: str = ""  # tells it from the model's other files
    has_byte_order_mark: bool = False
    name_in_copy: Path = Path()  # what a copy of the model keeps of the checkpoint's path
    loaded_as: Path | None = None  # the path that a loader gets for the checkpoint, if it is another
    outputs: tuple[str, ...] = ()  # the nodes that the user has named
    is_changed: bool = False

    @property
    def meta_graphs(self) -> list[Any]:
        return list(self.proto.meta_graphs) if self.form == SAVED_MODEL else [self.proto]

    def content(self) -> bytes:
        proto = self.proto.graph_def if self.form == FROZEN else self.proto
        return text_format.MessageToBytes(proto) if self.is_text else proto.SerializeToString()


@dataclasses.dataclass
class Model:
    location: Location  # of the whole, as it is shown
    form: str
    root: Path  # the local file or folder to copy; or a checkpoint's prefix
    files: list[GraphFile]
    archive: Path | None = None  # that `root` was unpacked from
    parts: tuple[str, ...] = ()  # what follows the prefix in the names of that checkpoint's files, the graph last


def _file(path: Path, form: str, checkpoint: Path | None = None) -> GraphFile:
    proto, is_text = reading.read(path, _KINDS[form])
    if form == SAVED_MODEL and is_text != (path.name == TEXT):  # its loaders go by the name
        raise error(path, f"the file is {'text' if is_text else 'binary'}, so name it {TEXT if is_text else BINARY}")
    whole = _KINDS[CHECKPOINT](graph_def=proto) if form == FROZEN else proto
    return GraphFile(path, form, whole, is_text, checkpoint, has_byte_order_mark=is_text and reading.has_bom(path))


def _listed(folder: Path) -> list[Path]:
    """Without the litter that a Mac leaves."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith(("._", "__MACOSX")))


def _saved_model(folder: Path, names: tuple[str, ...] = _NAMES) -> list[GraphFile]:
    file = next((folder / name for name in names if (folder / name).is_file()), None)
    return [_file(file, SAVED_MODEL, folder / "variables" / "variables")] if file else []


def _has_variables(prefix: Path) -> bool:
    return prefix.with_name(f"{prefix.name}.index").is_file() or prefix.is_file()  # the oldest format has one file


def _checkpoints(folder: Path) -> list[GraphFile]:
    metas = [path for path in _listed(folder) if path.suffix == ".meta" and path.is_file()]
    # One graph may have been written for many steps. Then it goes with the latest of those that have none.
    steps = [path.with_suffix("") for path in _listed(folder) if path.suffix == ".index"]
    steps = [step for step in steps if step.with_name(f"{step.name}.meta") not in metas]
    latest = max(steps, key=lambda step: [*map(int, re.findall(r"\d+", step.name))], default=None)
    prefixes = (meta.with_suffix("") for meta in metas)
    return [_file(m, CHECKPOINT, own if _has_variables(own) else latest or own) for m, own in zip(metas, prefixes)]


def _within(top: Path) -> list[GraphFile]:
    """All the models under a folder. Model zoos put a checkpoint, a frozen graph and a SavedModel together."""
    found, folders = [], [top]
    for folder in folders:
        if saved := _saved_model(folder):
            found += saved
            continue
        found += _checkpoints(folder)
        for path in _listed(folder):
            if path.is_dir() and not (path.is_symlink() or path.name.startswith(".")):
                folders.append(path)
            elif path.suffix == ".pb" and path.is_file():
                with contextlib.suppress(ModelError):  # other messages have this suffix too
                    found.append(_file(path, FROZEN))
    for file in found if len(found) > 1 else ():
        file.label = f"{file.path.relative_to(top)}: "
    return found


def _in_folder(folder: Path) -> tuple[str, list[GraphFile]]:
    if found := _saved_model(folder):
        return SAVED_MODEL, found
    if any(path.suffix == ".meta" and path.is_file() for path in _listed(folder)):
        return CHECKPOINT, _within(folder)
    for version in sorted((v for v in _listed(folder) if v.name.isdecimal() and v.is_dir()), key=lambda v: int(v.name)):
        if not (saved := _saved_model(version)):
            raise error(version, f"this version is not a SavedModel, because it has no {BINARY} or {TEXT}")
        found.append(dataclasses.replace(saved[0], label=f"version {version.name}: "))
    if found:
        return SERVING, found
    if any(path.name == _STATE or path.suffix == ".index" for path in _listed(folder)):
        raise _without_graph(folder, folder)
    raise error(folder, f"not a model, because it has no {BINARY}, {TEXT}, .meta file or numbered versions")


def _without_graph(path: Path, folder: Path) -> ModelError:
    if any((folder.parent / name).is_file() for name in _NAMES):
        return error(path, f"this is the checkpoint of a SavedModel's variables; give the folder that has {BINARY}")
    if any(other.suffix == ".meta" for other in _listed(folder)):
        return error(path, "this is part of a checkpoint that has no .meta file of its own; give the folder")
    return error(path, "this checkpoint has variables but no graph, since it has no .meta file")


def _in_archive(archive: Path, folder: Path) -> list[GraphFile]:
    archives.unpack(archive, folder)
    try:
        found = _within(folder)
    except ModelError as failure:
        raise ModelError(str(failure).replace(str(folder), _text.printable(str(archive)))) from None
    if not found:
        raise error(
            archive, f"there is no SavedModel in it, nor another model: no {BINARY}, .meta file or frozen graph"
        )
    return found


def _model(location: Location, path: Path, stack: contextlib.ExitStack) -> Model:
    if path.is_dir():
        form, files = _in_folder(path)
        return Model(location, form, path, files)
    prefix = path.with_name(PART.sub("", path.name) or path.name)
    meta = prefix.with_name(f"{prefix.name}.meta")
    if meta.is_file() and (path.is_file() or path == prefix):
        names = (other.name for other in _listed(path.parent) if other != meta and other.is_file())
        parts = [name.removeprefix(prefix.name) for name in names if PART.sub("", name) == prefix.name]
        file = _file(meta, CHECKPOINT, prefix if parts else None)
        return Model(location, CHECKPOINT, prefix, [file], parts=(*parts, ".meta"))
    if path.is_file() and path.name == _STATE:
        raise error(path, "this is a list of checkpoints; give its folder")
    if (path.is_file() and path != prefix) or (not path.exists() and _has_variables(path)):
        raise _without_graph(path, path.parent)
    if not path.exists():
        raise error(path, "no such file or folder")
    if not path.is_file():
        raise error(path, "this is a special file, not a model")
    if archives.format_of(path):
        unpacked = stack.enter_context(paths.temporary_folder()) / "unpacked"
        return Model(location, ARCHIVE, unpacked, _in_archive(path, unpacked), path)
    return Model(location, FROZEN, path, [_file(path, FROZEN)])


@contextlib.contextmanager
def opened(path: paths.PathLike, with_data: bool) -> Iterator[Model]:
    """The model at a path. Its files stay readable until the context ends."""
    location = paths.located(path)
    name = location.name if isinstance(location, Path) else location.rpartition("/")[2]
    if name in _NAMES:  # it stands for its folder
        location = location.parent if isinstance(location, Path) else location.rpartition("/")[0]
    with paths.mirrored(location, with_data) as local, contextlib.ExitStack() as stack:
        with paths.file_errors(location):
            if name not in _NAMES:
                model = _model(location, local, stack)
            elif found := _saved_model(local, names=(name,)):
                model = Model(location, SAVED_MODEL, local, found)
            else:
                raise error(local / name, "no such file or folder")
        for file in model.files:
            file.name_in_copy = file.checkpoint.relative_to(model.root) if file.checkpoint else Path()
            if model.archive:  # the user chooses where it is unpacked
                file.loaded_as = file.name_in_copy
            elif isinstance(location, str):
                file.loaded_as = Path(location, file.name_in_copy)
        yield model


def check_loadable(model: Model, destination: Location) -> None:
    """Refuses a destination at which TensorFlow could not read the copy's variables."""
    if not model.archive and any(file.checkpoint for file in model.files) and (cause := paths.unloadable(destination)):
        raise error(destination, f"TensorFlow could not read the copy's variables there, since {cause}")


def drafts(model: Model, destination: Location) -> dict[str, Location]:
    """Where each file or folder that `write` makes is to go. For a checkpoint, the destination names a prefix."""
    if not model.parts:
        return {_DRAFT: destination}
    return {_DRAFT + part: type(destination)(PART.sub("", str(destination)) + part) for part in model.parts}


def write(model: Model, folder: Path) -> None:
    """Writes the model, with its graphs as they are now, in an empty folder."""
    changed = [file for file in model.files if file.is_changed]
    if model.parts:
        for part in model.parts:
            paths.copy(model.root.with_name(model.root.name + part), folder / (_DRAFT + part), ())
        for file in changed:
            (folder / f"{_DRAFT}.meta").write_bytes(file.content())
        return
    stale = {file.path for file in changed}
    stale |= {f.path.with_name(name) for f in changed if f.form == SAVED_MODEL for name in (*_NAMES, "fingerprint.pb")}
    copy = folder / ("unpacked" if model.archive else _DRAFT)
    paths.copy(model.root, copy, stale)
    for file in changed:
        (copy / file.path.relative_to(model.root)).write_bytes(file.content())
    if any(file.form == CHECKPOINT for file in model.files):
        for state in copy.rglob(_STATE):
            states.detach(state, copy, model.root)
    if model.archive:
        archives.pack(copy, model.archive, folder / _DRAFT)
