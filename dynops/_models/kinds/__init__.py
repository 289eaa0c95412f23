"""The kinds of fault. Each module finds, words and repairs its own, and is one entry here.

A finder takes a Scene and yields Findings. Where several wrap one node, the first is the outermost.
"""

from dynops._models.kinds import (
    collections,
    convolutions,
    devices,
    files,
    importing,
    layouts,
    ops,
    references,
    savers,
    signatures,
    tables,
    training,
    variables,
)

FINDERS = (
    ops.find,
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
    training.find,
    importing.versions,
)
LAST = importing.find  # it is slow, and skips what the others have shown cannot be built
