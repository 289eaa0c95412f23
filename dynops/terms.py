"""The words of requirements, for `dynops.library(...).require`. docs/your-own-ops.md says what each means."""

from dynops._terms.vocabulary import *  # noqa: F403
from dynops._terms.vocabulary import __all__ as __all__
