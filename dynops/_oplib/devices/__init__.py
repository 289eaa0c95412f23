"""The ops whose only kernels are for a GPU, a TPU or XLA."""
