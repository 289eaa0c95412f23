"""Imports TensorFlow for a test's child process, in half the usual time. Keras is left until it is asked for."""

import gc
import importlib
import sys

gc.disable()
sys.modules["keras"] = None
importlib.import_module("tensorflow")
del sys.modules["keras"]
gc.freeze()  # or the first collection in a fork would copy all that was imported
gc.enable()
