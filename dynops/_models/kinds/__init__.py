"""The kinds of fault. Each module finds, words and repairs its own, and is one entry here.

A finder takes a ModelGraph and yields Faults. It attaches a repair only where the model then computes what it did, and
its docstring says when that is. Where several repairs wrap one node, the first is the outermost.
"""

from dynops._models.kinds import (
    collections,
    control_inputs,
    convolutions,
    devices,
    files,
    importing,
    layouts,
    ops,
    python_code,
    references,
    savers,
    signatures,
    slots,
    tables,
    variables,
)

FINDERS = (
    ops.find,
    python_code.find,
    control_inputs.find,
    layouts.find,
    convolutions.find,
    references.find,
    devices.find,
    collections.find,
    savers.find,
    variables.find,
    tables.find,
    files.find,
    signatures.find,
    slots.find,
    importing.versions,
)
