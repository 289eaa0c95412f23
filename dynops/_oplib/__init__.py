"""What we know of single ops. `facts` is imported by the first use of any op, and `examples` only when one is shown."""
