"""Fallbacks for the ops whose only kernels are for a GPU or for XLA."""

from dynops._oplib.gpu import arithmetic, csr, rnn, rnn_weights  # noqa: F401
