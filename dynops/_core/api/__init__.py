"""What users hold: builders, Insts, Scopes and the functions of `raw_ops`."""
