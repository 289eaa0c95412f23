"""Checked builders and Inst classes for every TensorFlow op, made at run time from its OpDef.

Importing this package does not import TensorFlow; the first use of one of its names does.
"""

import importlib as _importlib
import typing as _typing

from dynops import ops, raw_ops

if _typing.TYPE_CHECKING:
    from dynops._builder import Builder
    from dynops._discovery import describe, infer, search
    from dynops._errors import (
        ArityError,
        AttrError,
        DTypeError,
        Error,
        ModelError,
        NoKernelError,
        ShapeError,
        UnknownOpError,
    )
    from dynops._fallbacks import fallback
    from dynops._inst import Input, Inst
    from dynops._models import check_model, upgrade_model
    from dynops._scope import Scope

__version__ = "0.1.0"
__all__ = [
    "ArityError",
    "AttrError",
    "Builder",
    "DTypeError",
    "Error",
    "Input",
    "Inst",
    "ModelError",
    "NoKernelError",
    "Scope",
    "ShapeError",
    "UnknownOpError",
    "check_model",
    "describe",
    "fallback",
    "infer",
    "ops",
    "raw_ops",
    "search",
    "upgrade_model",
]

_HOMES = {
    "Builder": "_builder",
    "Input": "_inst",
    "Inst": "_inst",
    "Scope": "_scope",
    "check_model": "_models",
    "describe": "_discovery",
    "fallback": "_fallbacks",
    "infer": "_discovery",
    "search": "_discovery",
    "upgrade_model": "_models",
} | {name: "_errors" for name in __all__ if name.endswith("Error")}


def __getattr__(name: str) -> _typing.Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dynops' has no attribute {name!r}")
    return globals().setdefault(name, getattr(_importlib.import_module(f"dynops.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
