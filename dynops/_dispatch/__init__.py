"""From a checked plan to a result: eagerly, in a graph, or through a function that stands in."""
