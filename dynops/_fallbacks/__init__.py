"""Compositions of native ops that stand in for missing kernels."""

from dynops._fallbacks import boosted_trees  # noqa: F401  (it fills the table)
from dynops._fallbacks.table import Fallback, fallback, lookup

__all__ = ["Fallback", "fallback", "lookup"]
