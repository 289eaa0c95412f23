"""`dynops.opcheck`: trying an op's examples, and small slips in them, in child processes."""

from dynops._opcheck.checking import opcheck

__all__ = ["opcheck"]
