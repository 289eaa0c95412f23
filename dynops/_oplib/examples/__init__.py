"""Importing this adds the examples of TensorFlow's own ops to their records.

An op's first example is the one that is shown. Later ones take opcheck to other branches of its kernel.
"""

from dynops._oplib.examples import (  # noqa: F401
    arrays,
    boosted_trees,
    control,
    datasets,
    elementwise,
    files,
    gpu,
    iterators,
    linalg,
    media,
    networks,
    parsing,
    quantized,
    queues,
    ragged,
    random,
    sparse,
    strings,
    tables,
    variables,
)
