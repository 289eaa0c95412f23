"""Importing this fills the records of TensorFlow's own ops, from each module in this folder but the examples."""

from dynops._tools.user_modules import import_folder

for _folder in ("dynops._oplib", "dynops._oplib.boosted_trees", "dynops._oplib.gpu", "dynops._oplib.gradients"):
    import_folder(_folder)
