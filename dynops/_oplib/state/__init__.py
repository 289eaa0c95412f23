"""Control flow, and what outlives a call."""
