"""`dynops.opcheck`: trying an op's examples, and small slips in them, in child processes."""
