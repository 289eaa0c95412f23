"""Checked builders and Inst classes for every TensorFlow op, made at run time from its OpDef.

Importing this package does not import TensorFlow; the first use of one of its names does.
"""

import importlib as _importlib
import typing as _typing

import wrapt as _wrapt

from dynops import ops, raw_ops

if _typing.TYPE_CHECKING:
    from dynops import terms
    from dynops._api.builder import Builder
    from dynops._api.datasets import dataset
    from dynops._api.fallbacks import fallback
    from dynops._api.inspection import attrs, instance
    from dynops._api.inst import Input, Inst
    from dynops._api.library import library
    from dynops._api.scope import Scope
    from dynops._discovery import describe, example, find, infer, search, trace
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
    from dynops._keras.layers import layer
    from dynops._models import check_model, upgrade_model
    from dynops._opcheck import opcheck

__version__ = "0.2.0"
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
    "attrs",
    "check_model",
    "dataset",
    "describe",
    "example",
    "fallback",
    "find",
    "infer",
    "instance",
    "layer",
    "library",
    "opcheck",
    "ops",
    "raw_ops",
    "search",
    "terms",
    "trace",
    "upgrade_model",
]

_EXPORTS = {
    "_api.builder": "Builder",
    "_api.datasets": "dataset",
    "_api.fallbacks": "fallback",
    "_api.inspection": "attrs instance",
    "_api.inst": "Input Inst",
    "_api.library": "library",
    "_api.scope": "Scope",
    "_discovery": "describe example find infer search trace",
    "_errors": " ".join(name for name in __all__ if name.endswith("Error")),
    "_keras.layers": "layer",
    "_models": "check_model upgrade_model",
    "_opcheck": "opcheck",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}


def __getattr__(name: str) -> _typing.Any:
    if name == "terms":
        return _importlib.import_module("dynops.terms")
    if name not in _HOMES:
        raise AttributeError(f"module 'dynops' has no attribute {name!r}")
    return globals().setdefault(name, getattr(_importlib.import_module(f"dynops.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


# Keras loads only the layers that are registered with it, so ours is as soon as both are imported.
_wrapt.register_post_import_hook(lambda keras: _importlib.import_module("dynops._keras.op_layer"), "keras")
