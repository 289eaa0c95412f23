"""Importing this adds the examples and the purposes of TensorFlow's own ops to their records.

An op's first example is the one that is shown. Later ones take opcheck to other branches of its kernel.
"""

from dynops._tools.user_modules import import_folder

import_folder(__name__)
