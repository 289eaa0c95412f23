"""How any op is mended: the rule, the verdict on a node, and carrying that out eagerly or in a graph.

Nothing here knows a single op. The rules themselves are in `_oplib/`.
"""
