"""The language of requirements. docs/your-own-ops.md says what a term means.

Each operator has two implementations of that meaning: on NumPy arrays in `arrays.py`, for what is known of a call, and
as graph nodes in `nodes.py`, for what is known only at run time. The tests compare the two.
"""
