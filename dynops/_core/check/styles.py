"""All that differs between the calls of builders and those of `raw_ops`. Other files only read these fields."""

import dataclasses

from dynops._core.schema import attrs


@dataclasses.dataclass(frozen=True, eq=False)
class CallStyle:
    attr_readers: attrs.Readers
    sequence: type  # of a list in a result
    derives: bool  # works out what a call leaves unsaid: attrs, empty inputs, groups, and what functions are traced for
    none_unsets: bool  # an attr, even one without a default
    takes_datasets: bool  # in place of their handles
    takes_scope: bool
    converts_as_tensorflow: bool  # whose choice of dtypes depends on the mode
    ignores_spare_entries: bool  # of a list that is longer than it need be, where TensorFlow does
    unstacks: bool  # a tensor that is given for a list, where tf.raw_ops does
    delegates: bool = True  # hands ragged tensors and their like to tf.raw_ops, for its dispatchers
    is_checked: bool = True  # against the requirements in the op's record
    is_program: bool = False  # under `install`, where a graph changes only on evidence, and the log tells of changes


BUILDERS = CallStyle(
    attrs.EXACT,
    tuple,
    derives=True,
    none_unsets=True,
    takes_datasets=True,
    takes_scope=True,
    converts_as_tensorflow=False,
    ignores_spare_entries=False,
    unstacks=False,
)
RAW_OPS = CallStyle(
    attrs.LENIENT,
    list,
    derives=False,
    none_unsets=False,
    takes_datasets=False,
    takes_scope=False,
    converts_as_tensorflow=True,
    ignores_spare_entries=True,
    unstacks=True,
)
# A gradient passes on what a checked call took and gave, so it adds no check of its own to a graph.
GRADIENTS = dataclasses.replace(RAW_OPS, is_checked=False)
# These calls come from TensorFlow's wrappers, which ask the dispatchers themselves.
INSTALLED = dataclasses.replace(RAW_OPS, delegates=False, is_program=True)
