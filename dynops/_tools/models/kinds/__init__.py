"""The kinds of fault. Each module finds, words and repairs its own, and is one entry here.

Its `find` takes a ModelGraph and yields Faults. It attaches a repair only where the model then computes what it did,
and its docstring says when that is.
"""

import importlib

_KINDS = (
    "unknown_ops verdicts python_code control_inputs references devices collections savers variables tables "
    "model_files signatures slots importing"
)
FINDERS = tuple(importlib.import_module(f"{__name__}.{kind}").find for kind in _KINDS.split())
