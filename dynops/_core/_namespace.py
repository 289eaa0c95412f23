"""The `__getattr__` and `__dir__` of a module whose members are made from the op registry.

`ops` and `raw_ops` are plain modules because only those complete in every REPL.
"""

import sys
from collections.abc import Callable
from typing import Any

import wrapt

from dynops._core._text import python_name

# Deferred, so that TensorFlow is imported by the first use of an op and not before.
_registry = wrapt.lazy_import("dynops._core.schema.registry")


def hooks(module: str, maker: str, suffixes: tuple[str, ...]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`maker` is the module whose `named` makes a member. Each op has a member for each suffix."""
    named = wrapt.lazy_import(maker, "named")

    def names() -> list[str]:
        return [name + suffix for name in map(python_name, _registry.listed()) for suffix in suffixes]

    def get(name: str) -> Any:
        if name == "__all__":
            return names()
        if name.startswith("__") and name.endswith("__"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        # Stored on the module, where Python finds it from now on without calling this.
        return vars(sys.modules[module]).setdefault(name, named(name))

    return get, names
