"""What the families share: which TensorFlow this is, since some calls crash only one build, and common reasons."""

from typing import Any

import tensorflow as tf

from dynops._core import _tf
from dynops._oplib.entry import OwnEntry, library
from dynops._repairs.rules import Cause
from dynops._repairs.terms.vocabulary import size

ONEDNN = bool(_tf.uses_onednn())


def before(version: str) -> bool:
    return [int(part) for part in tf.__version__.split(".")[:2]] < [int(part) for part in version.split(".")]


# Reasons that many requirements share.
ASSUMES_RANK = "TensorFlow reads its dims without asking for the rank, which can end the process."
BY_AXIS = "TensorFlow reads an entry for each axis, without asking how many there are."
ASSUMES_SIZE = "The kernel takes the size on trust, which can end the process."
IS_INDEX = "The kernel uses it as an index, and checks only its upper end."
UNKNOWN_DTYPE = "Nothing tells beforehand the dtype of what {} holds, and the process ends if {} is another."
IN_ORDER: dict[str, Any] = {
    "why": "The kernel drops or misplaces entries out of order. Sort the sparse tensor with tf.sparse.reorder.",
    "of_sparse": True,
    "on_suspicion": True,
}
# Causes that many repairs share.
DIES = Cause("Its kernel ends the process on such a call.", fails=True)
MISSHAPES = Cause("Its kernel leaves its result unwritten or misshapen for such a call.")


def scalars(ops: str, names: str) -> OwnEntry:
    """The kernel reads each of these inputs as one value, whatever its rank."""
    return library(ops).require(*(size(name) == 1 for name in names.split()), why=ASSUMES_SIZE)
