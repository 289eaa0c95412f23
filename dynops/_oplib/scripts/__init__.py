"""Examples as data: each can be printed as a script, run without `eval`, and sent to another process."""
