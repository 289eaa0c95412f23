"""Fallbacks for the ops whose only kernels are for a GPU or for XLA."""
