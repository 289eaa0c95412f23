"""Loading the libraries and modules that bring custom ops and their records."""

import importlib
import os
from collections.abc import Iterable
from pathlib import Path

import tensorflow as tf

from dynops import _text
from dynops._errors import CheckError


def located(library: str | os.PathLike[str]) -> str:
    return str(Path(library).expanduser().resolve())


def load(libraries: Iterable[str | os.PathLike[str]], modules: Iterable[str]) -> None:
    for library in libraries:
        try:
            tf.load_op_library(located(library))
        except (tf.errors.OpError, OSError) as error:
            raise CheckError(f"cannot load {library}: {_text.clip(str(error), 300)}") from error
    for module in modules:
        try:
            importlib.import_module(module)
        except Exception as error:  # it is anyone's code
            raise CheckError(f"cannot import {module}: {_text.failure(error)}") from error
