"""Which TensorFlow this is. Some calls crash only one build, and run or raise on the others."""

import tensorflow as tf

from dynops import _tf

ONEDNN = bool(_tf.uses_onednn())


def before(version: str) -> bool:
    return [int(part) for part in tf.__version__.split(".")[:2]] < [int(part) for part in version.split(".")]


# Reasons that many requirements share.
ASSUMES_RANK = "TensorFlow reads its dims without asking for the rank, which can end the process."
ASSUMES_SIZE = "The kernel takes the size on trust, which can end the process."
