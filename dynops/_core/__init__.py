"""The factory: all that `ops.X()` and `raw_ops.X` do for an op that needs no repair.

`schema/` says what an op is, `check/` makes a plan of a call, `dispatch/` runs a plan or adds it to a graph, and `api/`
has what users hold. The rest of dynops is reached only through `hook.py`.
"""
