"""Checking a SavedModel against this TensorFlow, and upgrading one whose kernels are gone."""

from dynops._models.check import check_model
from dynops._models.upgrade import upgrade_model

__all__ = ["check_model", "upgrade_model"]
