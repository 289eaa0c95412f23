"""Whether a call is right. Nothing here converts a value or runs an op."""
