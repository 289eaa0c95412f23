"""What an op is: its OpDef, its kernels, and the record of what neither says."""
