"""How the calls of builders and `raw_ops` differ. They share all other code."""

import dataclasses

from dynops._schema import attrs


@dataclasses.dataclass(frozen=True, eq=False)
class CallRules:
    attr_readers: attrs.Readers
    sequence: type  # of a list in a result
    # Refuses what TensorFlow would run with a loss of data, or to a wrong answer.
    is_strict: bool
    # Works out what a call leaves unsaid: attrs, empty inputs, groups, and dtypes alike in every mode.
    derives: bool
    # May add nodes that tf.raw_ops would not, to check at run time what is unknown while tracing.
    adds_checks: bool
    # Splits a tensor that is given for a list, where tf.raw_ops does.
    unstacks: bool = False
    takes_scope: bool = True


BUILDERS = CallRules(attrs.EXACT, tuple, is_strict=True, derives=True, adds_checks=True)
RAW_OPS = CallRules(
    attrs.LENIENT, list, is_strict=False, derives=False, adds_checks=False, unstacks=True, takes_scope=False
)
