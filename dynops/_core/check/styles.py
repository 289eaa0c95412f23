"""How the calls of builders and `raw_ops` differ. They share all other code."""

import dataclasses

from dynops._core.schema import attrs


@dataclasses.dataclass(frozen=True, eq=False)
class CallRules:
    attr_readers: attrs.Readers
    sequence: type  # of a list in a result
    # Works out what a call leaves unsaid: attrs, empty inputs, groups, and dtypes alike in every mode.
    derives: bool
    # Splits a tensor that is given for a list, where tf.raw_ops does.
    unstacks: bool = False
    takes_scope: bool = True
    # Asks for the requirements in the op's record.
    is_checked: bool = True
    # Hands ragged tensors and their like to tf.raw_ops, for its dispatchers. Otherwise they are refused.
    delegates: bool = True
    # The call is a program's, under `install`. A graph then changes only on evidence, and the log tells of changes.
    is_program: bool = False


BUILDERS = CallRules(attrs.EXACT, tuple, derives=True)
RAW_OPS = CallRules(attrs.LENIENT, list, derives=False, unstacks=True, takes_scope=False)
# A gradient passes on what a checked call took and gave, so it adds no check of its own to a graph.
GRADIENTS = dataclasses.replace(RAW_OPS, is_checked=False)
# These calls come from TensorFlow's wrappers, which ask the dispatchers themselves.
INSTALLED = dataclasses.replace(RAW_OPS, delegates=False, is_program=True)
