"""Running an op on the memory of large NumPy arrays, where no one can tell that from running it on copies."""

from collections.abc import Callable, Mapping, Set
from typing import Any

import tensorflow as tf

from dynops._core import _tf
from dynops._core._tf import Context, nothing_records
from dynops._core.check.plan import Plan
from dynops._core.check.tokens import KIND, LARGE_ARRAY
from dynops._core.dispatch import convert
from dynops._core.schema import kernels, records
from dynops._core.schema.spec import flatten


def arrays(plan: Plan, checked: Mapping[int, bool], unread: Set[str]) -> set[int]:
    """The flat inputs that may be borrowed. None may, unless the op can only read them, and return them.

    `checked` has the inputs that requirements read, each with whether they read its values. `unread` has those whose
    tensors may have other dtypes in later calls.
    """
    found = {i for i, token in enumerate(plan.tokens) if token & KIND == LARGE_ARRAY and plan.dtypes[i] != tf.string}
    spec = plan.spec
    if not nothing_records():  # a tape would keep them
        return set()
    # Of a custom op we do not know that it leaves its inputs alone.
    if not found or spec.is_stateful or not spec.wrapper or records.of(spec.name).running.writes_to_input:
        return set()
    if unread & {arg.name for arg in spec.inputs} - {plan.places[index][0].name for index in found}:
        return set()
    enums = {dtype.as_datatype_enum for dtype in (*plan.dtypes, *plan.output_dtypes) if dtype != tf.string}
    if spec.holds_objects or not enums <= convert.VIEWABLE or kernels.local_devices() != {"CPU"}:
        return set()
    # A requirement reads the values of a tensor, which may differ from those of the array.
    read = {index for index, reads_values in checked.items() if reads_values}
    return {index for index in found - read if not (checked and plan.places[index][0].is_list)}


def executor(plan: Plan, borrowed: Set[int]) -> Callable[..., Any]:
    """Stands for the runtime's entry. It copies the arrays after all, if something could outlive the call."""
    borrow: Any = convert.preparer(plan, borrowed, borrows=True)
    copy: Any = convert.preparer(plan, borrowed)

    def execute(context: Context, op: str, name: str | None, *arguments: Any) -> Any:
        if context.device_name or context.op_callbacks or context.is_async():
            return _tf.fast_path_execute(context, op, name, *copy(arguments, context))
        result = _tf.fast_path_execute(context, op, name, *borrow(arguments, context))
        flat = flatten(plan.spec.inputs, arguments)
        return _own(result, [flat[index] for index in borrowed])

    return execute


def _own(result: Any, arrays: list[Any]) -> Any:
    if type(result) is list:
        return [_own(item, arrays) for item in result]
    return None if result is None else convert.unshared(result, arrays)
