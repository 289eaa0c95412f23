"""Checked builders and Inst classes for every TensorFlow op, made at run time from its OpDef.

Importing this package does not import TensorFlow; the first use of one of its names does.
"""

import importlib as _importlib
import typing as _typing

import wrapt as _wrapt

from dynops import ops as ops
from dynops import raw_ops as raw_ops
from dynops._core import hook as _hook

if _typing.TYPE_CHECKING:
    from dynops import terms as terms
    from dynops._core._errors import ArityError as ArityError
    from dynops._core._errors import AttrError as AttrError
    from dynops._core._errors import DTypeError as DTypeError
    from dynops._core._errors import Error as Error
    from dynops._core._errors import LoadError as LoadError
    from dynops._core._errors import ModelError as ModelError
    from dynops._core._errors import NoKernelError as NoKernelError
    from dynops._core._errors import ShapeError as ShapeError
    from dynops._core._errors import UnknownOpError as UnknownOpError
    from dynops._core.api.builder import Builder as Builder
    from dynops._core.api.datasets import dataset as dataset
    from dynops._core.api.inspection import attrs as attrs
    from dynops._core.api.inspection import instance as instance
    from dynops._core.api.inst import Input as Input
    from dynops._core.api.inst import Inst as Inst
    from dynops._core.api.scope import Scope as Scope
    from dynops._oplib.additions import fallback as fallback
    from dynops._oplib.additions import library as library
    from dynops._tools.discovery.description import describe as describe
    from dynops._tools.discovery.description import example as example
    from dynops._tools.discovery.finding import find as find
    from dynops._tools.discovery.inference import infer as infer
    from dynops._tools.discovery.searching import search as search
    from dynops._tools.discovery.tracing import trace as trace
    from dynops._tools.keras.layers import layer as layer
    from dynops._tools.libraries.loading import load as load
    from dynops._tools.models.check_model import check_model as check_model
    from dynops._tools.models.upgrade import upgrade_model as upgrade_model
    from dynops._tools.opcheck.checking import opcheck as opcheck
    from dynops._tools.programs.check_function import check_function as check_function
    from dynops._tools.programs.hooks import install as install
    from dynops._tools.programs.hooks import uninstall as uninstall

__version__ = "0.5.0"
_EXPORTS = {
    "_core.api.builder": "Builder",
    "_core.api.datasets": "dataset",
    "_core.api.inspection": "attrs instance",
    "_core.api.inst": "Input Inst",
    "_oplib.additions": "fallback library",
    "_core.api.scope": "Scope",
    "_tools.discovery.description": "describe example",
    "_tools.discovery.finding": "find",
    "_tools.discovery.inference": "infer",
    "_tools.discovery.searching": "search",
    "_tools.discovery.tracing": "trace",
    "_core._errors": (
        "ArityError AttrError DTypeError Error LoadError ModelError NoKernelError ShapeError UnknownOpError"
    ),
    "_tools.keras.layers": "layer",
    "_tools.libraries.loading": "load",
    "_tools.models.check_model": "check_model",
    "_tools.models.upgrade": "upgrade_model",
    "_tools.opcheck.checking": "opcheck",
    "_tools.programs.check_function": "check_function",
    "_tools.programs.hooks": "install uninstall",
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


_hook.record_of = _wrapt.lazy_import("dynops._oplib.index", "record_of")
# Keras loads only the layers that are registered with it, so ours is as soon as both are imported.
_wrapt.register_post_import_hook(lambda keras: _importlib.import_module("dynops._tools.op_layer"), "keras")
