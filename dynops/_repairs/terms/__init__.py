"""The language of requirements. `dynops/terms.py` says what a term means.

Each operator has two implementations of that meaning: on NumPy arrays in `arrays.py`, for what is known of a call, and
as graph nodes in `nodes.py`, for what is known only at run time. The tests compare the two.
"""
