"""Copies of the files that an example names, so that no call of opcheck's writes to the user's own."""

import dataclasses
import glob
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from dynops._core import _text
from dynops._core._errors import CheckError
from dynops._core.schema import registry
from dynops._oplib.scripts import source
from dynops._oplib.scripts.example import Example

_MEBIBYTES, _FILES = 256, 10_000  # that are copied for one path
_SCHEME = "file://"
_on_copies: Any = source.Imported("on_copies", f"from {__name__} import on_copies", __name__, "on_copies")


def example_on_copies(example: Example, folder: str) -> Example:
    """The same example, with `folder` before each path."""
    if example.is_built_in:  # those write to memory only
        return example
    strings = {arg.keyword for arg in registry.get(example.op).inputs if arg.dtype == tf.string}
    # A function may make an input, so inputs are looked at when the example runs.
    inputs = {name: _on_copies(given, folder) if name in strings else given for name, given in example.inputs.items()}
    attrs = {name: on_copies(given, folder) for name, given in example.attrs.items()}
    return dataclasses.replace(example, inputs=inputs, attrs=attrs)


def on_copies(value: Any, folder: str) -> Any:
    if isinstance(value, list | tuple):
        return [on_copies(item, folder) for item in value]
    if isinstance(value, tf.Tensor | np.ndarray):
        array = np.asarray(value, object)
        return np.array(on_copies(array.tolist(), folder), object).reshape(array.shape)
    if isinstance(value, bytes):
        return os.fsencode(on_copies(os.fsdecode(value), folder))
    if not (isinstance(value, str) and _is_path(path := value.removeprefix(_SCHEME))):
        return value
    path = os.path.normpath(path) + "/" * path.endswith("/")
    _copy(path, folder)
    return _SCHEME * value.startswith(_SCHEME) + folder + path


def _is_path(text: str) -> bool:
    """A separator, a device's name and a regular expression may begin with a slash too."""
    parts = Path(text).parts
    return text.startswith("/") and len(parts) > 1 and "\0" not in text and os.path.exists(os.path.join(*parts[:2]))


def _copy(path: str, folder: str) -> None:
    if os.path.isdir(parent := os.path.dirname(path.rstrip("/"))):
        os.makedirs(folder + parent, exist_ok=True)
    size = 0
    for count, found in enumerate(_named_by(path, os.path.dirname(folder)), 1):
        size += os.path.getsize(found)
        if size > _MEBIBYTES << 20 or count > _FILES:
            raise CheckError(
                f"An example names {_text.brief(path)}, which holds over {_MEBIBYTES} MiB or {_FILES:,} files. "
                "opcheck works on copies, so give it less."
            )
        os.makedirs(folder + (found if os.path.isdir(found) else os.path.dirname(found)), exist_ok=True)
        if os.path.isfile(found):
            shutil.copyfile(found, folder + found)


def _named_by(path: str, ours: str) -> Iterator[str]:
    """As a file, a folder, a pattern, or the prefix of a checkpoint."""
    for pattern in dict.fromkeys([path, *(glob.escape(path) + end for end in ("", "[.-]*", "/**"))]):
        for found in glob.iglob(pattern, recursive=True):
            if os.access(found, os.R_OK) and not found.startswith(ours):
                yield found
