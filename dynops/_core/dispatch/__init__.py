"""From a checked plan to a result: run eagerly or added to a graph, by the kernel or by a fallback."""
