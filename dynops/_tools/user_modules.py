"""Importing the modules that bring ops' records."""

import importlib
from collections.abc import Iterable

from dynops._core import _text
from dynops._core._errors import CheckError, LoadError


def import_modules(modules: Iterable[str]) -> None:
    """Those that a user has named."""
    for module in modules:
        try:
            importlib.import_module(module)
        except LoadError:
            raise
        except Exception as error:  # it is anyone's code
            raise CheckError(f"cannot import {module}: {_text.failure(error)}") from error
