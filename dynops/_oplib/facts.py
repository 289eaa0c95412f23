"""Importing this fills the records of TensorFlow's own ops."""

from dynops._oplib import (  # noqa: F401
    arrays,
    boosted_trees,
    contained,
    convolution,
    datasets,
    functions,
    learning,
    legacy,
    media,
    models,
    parsing,
    pooling,
    quantized,
    ragged,
    resources,
    sparse,
    strings,
    twins,
    xla,
)
