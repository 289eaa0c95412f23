"""The file `checkpoint`, in which a Saver lists its checkpoints and names the latest."""

import contextlib
import filecmp
import os
from pathlib import Path, PureWindowsPath

from google.protobuf import text_format

from dynops._core import _tf


def detach(file: Path, copy: Path, source: Path) -> None:
    """Makes such a file name the same checkpoints as in the source: the copy's own, wherever it has them."""
    with contextlib.suppress(text_format.ParseError, UnicodeDecodeError, IsADirectoryError):  # then it names none
        text = file.read_text(encoding="utf-8-sig")
        state = text_format.Parse(text, _tf.CheckpointState())
        folder = source / file.parent.relative_to(copy)
        names = [state.model_checkpoint_path, *state.all_model_checkpoint_paths]
        if (detached := [name and _detached(name, folder, source) for name in names]) != names:
            state.model_checkpoint_path, *state.all_model_checkpoint_paths[:] = detached
            file.write_text(text_format.MessageToString(state), encoding="utf-8")


def _index(prefix: Path) -> Path | None:
    """The oldest format has one file."""
    return next((file for file in (Path(f"{prefix}.index"), prefix) if os.path.isfile(file)), None)


def _detached(name: str, folder: Path, source: Path) -> str:
    if "://" not in name and not PureWindowsPath(name).drive:
        for resolve in (os.path.abspath, os.path.realpath):
            if Path(resolve(folder / name)).is_relative_to(resolve(source)):
                return os.path.relpath(resolve(folder / name), resolve(folder))
    # It lies outside. If the folder was moved or copied, the end of the path leads to the same checkpoint within.
    outside, parts = _index(folder / name), PureWindowsPath(name).parts
    for start in range(1, len(parts)):
        inside = None if ".." in parts[start:] else _index(folder.joinpath(*parts[start:]))
        if inside and (outside is None or filecmp.cmp(inside, outside, shallow=False)):
            return "/".join(parts[start:])
    return os.path.abspath(folder / name) if outside else name
