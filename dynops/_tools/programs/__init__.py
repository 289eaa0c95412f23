"""Programs that name no op: running them on dynops, and checking their functions."""
