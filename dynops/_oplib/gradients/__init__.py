"""Gradients in place of those that TensorFlow gets wrong, or lacks."""
