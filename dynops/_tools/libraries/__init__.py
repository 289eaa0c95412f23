"""Building and loading libraries of custom ops."""
