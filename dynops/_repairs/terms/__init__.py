"""The language of requirements. `dynops/terms.py` says what a term means.

Each operator has two implementations of that meaning: `on_arrays.py` for what is known of a call, and `on_nodes.py`
for what is known only when a graph runs. The tests compare the two.
"""
