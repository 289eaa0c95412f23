"""A program that prints how it was started, and then ends as its last argument says."""

import atexit
import os
import pickle
import sys


class Own:
    pass


pickle.dumps(Own())
atexit.register(lambda: print(len(pickle.dumps(Own()))))
print(__name__, __file__, sys.argv, sys.path, "tensorflow" in sys.modules, os.environ.get("TF_CPP_MIN_LOG_LEVEL"))
print(sorted(globals()), type(__builtins__), __package__, __spec__ and __spec__.name)


def fails():
    raise {"error": ValueError("mine"), "exit": SystemExit(5), "interrupt": KeyboardInterrupt()}[sys.argv[-1]]


fails()
