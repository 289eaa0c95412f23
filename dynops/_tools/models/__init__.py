"""Checking a stored model against this TensorFlow, and upgrading one whose ops or kernels are gone."""
