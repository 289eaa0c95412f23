"""Checked builders and Inst classes for every TensorFlow op, made at run time from its OpDef.

Importing this package does not import TensorFlow; the first use of one of its names does.
"""

import importlib as _importlib
import typing as _typing

import wrapt as _wrapt

from dynops import ops as ops
from dynops import raw_ops as raw_ops

if _typing.TYPE_CHECKING:
    from dynops import terms as terms
    from dynops._api.builder import Builder as Builder
    from dynops._api.datasets import dataset as dataset
    from dynops._api.fallbacks import fallback as fallback
    from dynops._api.inspection import attrs as attrs
    from dynops._api.inspection import instance as instance
    from dynops._api.inst import Input as Input
    from dynops._api.inst import Inst as Inst
    from dynops._api.library import library as library
    from dynops._api.scope import Scope as Scope
    from dynops._discovery.description import describe as describe
    from dynops._discovery.description import example as example
    from dynops._discovery.finding import find as find
    from dynops._discovery.inference import infer as infer
    from dynops._discovery.searching import search as search
    from dynops._discovery.tracing import trace as trace
    from dynops._errors import ArityError as ArityError
    from dynops._errors import AttrError as AttrError
    from dynops._errors import DTypeError as DTypeError
    from dynops._errors import Error as Error
    from dynops._errors import LoadError as LoadError
    from dynops._errors import ModelError as ModelError
    from dynops._errors import NoKernelError as NoKernelError
    from dynops._errors import ShapeError as ShapeError
    from dynops._errors import UnknownOpError as UnknownOpError
    from dynops._keras.layers import layer as layer
    from dynops._libraries.loading import load as load
    from dynops._models.check import check_model as check_model
    from dynops._models.upgrade import upgrade_model as upgrade_model
    from dynops._opcheck.checking import opcheck as opcheck
    from dynops._programs.check import check_function as check_function
    from dynops._programs.hooks import install as install
    from dynops._programs.hooks import uninstall as uninstall

__version__ = "0.5.0"
_EXPORTS = {
    "_api.builder": "Builder",
    "_api.datasets": "dataset",
    "_api.fallbacks": "fallback",
    "_api.inspection": "attrs instance",
    "_api.inst": "Input Inst",
    "_api.library": "library",
    "_api.scope": "Scope",
    "_discovery.description": "describe example",
    "_discovery.finding": "find",
    "_discovery.inference": "infer",
    "_discovery.searching": "search",
    "_discovery.tracing": "trace",
    "_errors": "ArityError AttrError DTypeError Error LoadError ModelError NoKernelError ShapeError UnknownOpError",
    "_keras.layers": "layer",
    "_libraries.loading": "load",
    "_models.check": "check_model",
    "_models.upgrade": "upgrade_model",
    "_opcheck.checking": "opcheck",
    "_programs.check": "check_function",
    "_programs.hooks": "install uninstall",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted([*_HOMES, "ops", "raw_ops", "terms"])


def __getattr__(name: str) -> _typing.Any:
    if name == "terms":
        return _importlib.import_module("dynops.terms")
    if name not in _HOMES:
        raise AttributeError(f"module 'dynops' has no attribute {name!r}")
    return globals().setdefault(name, getattr(_importlib.import_module(f"dynops.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def load_ipython_extension(ipython: object) -> None:
    """`%load_ext dynops` is `install()`."""
    __getattr__("install")()


def unload_ipython_extension(ipython: object) -> None:
    __getattr__("uninstall")()


# Keras loads only the layers that are registered with it, so ours is as soon as both are imported.
_wrapt.register_post_import_hook(lambda keras: _importlib.import_module("dynops._keras.op_layer"), "keras")
