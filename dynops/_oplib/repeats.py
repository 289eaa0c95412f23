"""How often an index occurs, for the ops that add up or overwrite what has the same one."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from dynops._oplib.long_sums import SHORT
from dynops._repairs.gradients import Upstream
from dynops._repairs.kernel_call import KernelCall
from dynops._repairs.terms.term import VALUES, Operator, Term
from dynops._repairs.terms.vocabulary import size


def _most_repeats(indices: Any, by_rows: bool) -> int:
    """With `by_rows`, the last axis of a matrix or more has the parts of one index."""
    rows = np.asarray(indices, np.int64)
    if not rows.size:  # indices without parts all mean the whole tensor
        return int(np.prod(rows.shape[:-1])) if by_rows and rows.ndim > 1 else 0
    rows = rows.reshape(-1, rows.shape[-1] if by_rows and rows.ndim > 1 else 1)
    # To sort one number for each row is many times quicker. If two rows get the same, the count is only too high.
    numbers = rows @ (np.int64(1_000_003) ** np.arange(rows.shape[1]))
    return int(np.unique(numbers, return_counts=True)[1].max())


_MOST_REPEATS = Operator("the most repeats in '{}', by rows if {}", _most_repeats, reads=VALUES)


def repeats_often(indices: str, by_rows: bool = False) -> Term:
    return (size(indices) > SHORT) & (_MOST_REPEATS(indices, by_rows) > SHORT)


def has_repeats(name: str) -> Callable[[KernelCall, Upstream], bool | None]:
    """For a gradient's `is_needed`."""

    def is_needed(call: KernelCall, upstream: Upstream) -> bool | None:
        indices = tf.get_static_value(call[name])
        return None if indices is None else _most_repeats(indices, by_rows=True) > 1

    return is_needed
