"""Weighted quantile summaries, in NumPy.

A summary is a float32 matrix with a row for each value that it keeps, in ascending order: the value,
its weight, and the least and the greatest rank that it may have. A stream is a list of them, by level.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Summary = Array
VALUE, WEIGHT, LOW, HIGH = range(4)
EMPTY = np.zeros((0, 4), np.float32)


def block_size(epsilon: float, max_elements: int) -> int:
    if epsilon <= np.finfo(np.float64).eps:
        return max(max_elements, 2)
    size, level = 2, 1
    while 2**level * size < max_elements:
        size, level = math.ceil(level / epsilon) + 1, level + 1
    return size


def exact(values: Array, weights: Array) -> Summary:
    distinct, positions = np.unique(values, return_inverse=True)
    sums = np.zeros(len(distinct), np.float32)
    np.add.at(sums, positions, weights)
    ranks = np.cumsum(np.concatenate([np.zeros(1, np.float32), sums]))
    return np.stack([distinct, sums, ranks[:-1], ranks[1:]], 1)


def _after(summary: Summary) -> Array:
    """The least rank of whatever follows each row."""
    return summary[:, LOW] + summary[:, WEIGHT]


def _before(summary: Summary) -> Array:
    """The greatest rank of whatever precedes each row."""
    return summary[:, HIGH] - summary[:, WEIGHT]


def merged(first: Summary, second: Summary) -> Summary:
    if not (len(first) and len(second)):
        return first if len(first) else second
    values = np.union1d(first[:, VALUE], second[:, VALUE])
    found = np.zeros((len(values), 4), np.float32)
    found[:, VALUE] = values
    for side in (first, second):
        at = np.searchsorted(side[:, VALUE], values)
        row = side[np.minimum(at, len(side) - 1)]
        low, high = np.insert(_after(side), 0, 0)[at], np.append(_before(side), side[-1, HIGH])[at]
        absent = np.stack([np.zeros_like(low), low, high], 1)
        found[:, WEIGHT:] += np.where((row[:, VALUE] == values)[:, None], row[:, WEIGHT:], absent)
    return found


def compressed(summary: Summary, size: int, epsilon: float) -> Summary:
    count, size = len(summary), max(size, 2)
    if count <= size:
        return summary
    slack = np.float64(summary[-1, HIGH]) * max(1 / size, epsilon)
    after, before = _after(summary), _before(summary)
    kept, credit = [0], 0
    while (at := kept[-1]) < count - 1:
        ahead = at + 1
        while ahead < count and credit < count and float(before[ahead] - after[at]) <= slack:
            ahead, credit = ahead + 1, credit + size
        kept.append(max(ahead - 1, at + 1))
        credit -= count
    return summary[kept]


def push(stream: list[Summary], summary: Summary, size: int, epsilon: float) -> None:
    level = 0
    while len(summary):
        if level == len(stream):
            stream.append(EMPTY)
        summary = merged(compressed(summary, size, epsilon), stream[level])
        if not len(stream[level]) or len(summary) <= size + 1:
            stream[level] = summary
            return
        stream[level], level = EMPTY, level + 1


def total(stream: list[Summary]) -> Summary:
    found = EMPTY
    for summary in stream:
        found = merged(found, summary)
    return found


def of_batch(values: Array, weights: Array, epsilon: float) -> Summary:
    size = block_size(epsilon, len(values) + 1)
    step, is_kept = min(2 * size, len(values) + 1), weights > 0
    values, weights = values[is_kept], weights[is_kept]
    stream: list[Summary] = []
    for start in range(0, len(values), step):
        push(stream, exact(values[start : start + step], weights[start : start + step]), size, epsilon)
    return total(stream)


def boundaries(summary: Summary, count: int) -> Array:
    if not len(summary):
        return summary[:, VALUE]
    slack = summary[1:, HIGH] - summary[1:, LOW] - summary[1:, WEIGHT]
    error = np.maximum(slack, _before(summary)[1:] - _after(summary)[:-1]).max(initial=0)
    summary = compressed(summary, count, float(np.float32(float(error) / float(summary[-1, HIGH]) + 1 / count)))
    while len(summary) > count:
        summary = np.delete(summary, 1 + np.argmin(_before(summary)[2:] - _after(summary)[:-2]), 0)
    return summary[:, VALUE]


def quantiles(summary: Summary, count: int) -> Array:
    if not len(summary):
        return summary[:, VALUE]
    ranks = 2 * (np.arange(count, dtype=np.float32) * summary[-1, HIGH] / np.float32(count - 1))
    # The greatest so far, since the search for each rank goes on from where the last one ended.
    above = 1 + np.searchsorted(np.maximum.accumulate(summary[1:, LOW] + summary[1:, HIGH]), ranks, "right")
    inside = np.minimum(above, len(summary) - 1)
    is_lower = (above == len(summary)) | (ranks < _after(summary)[above - 1] + _before(summary)[inside])
    return summary[np.where(is_lower, above - 1, inside), VALUE]
