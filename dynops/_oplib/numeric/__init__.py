"""Arrays, elementwise functions, random numbers and matrices."""
