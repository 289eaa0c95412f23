"""Loading the libraries and modules that bring ops and their records."""

import importlib
import os
import pkgutil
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


def import_folder(package: str) -> None:
    """Imports the modules of a package in the order of their names, but not its packages."""
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}."):
        if not module.ispkg:
            importlib.import_module(module.name)
