"""The kinds of fault. Each module finds, words and repairs its own, and is one entry here.

Its `find` takes a ModelGraph and yields Faults. It attaches a repair only where the model then computes what it did,
and its docstring says when that is. Where several repairs wrap one node, the first is the outermost.
"""

import importlib

_KINDS = (
    "ops python_code control_inputs layouts convolutions references devices collections savers variables tables files "
    "signatures slots importing"
)
FINDERS = tuple(importlib.import_module(f"{__name__}.{kind}").find for kind in _KINDS.split())
