"""Dropping items from the middle of a computation on a batch."""

import copy
from typing import Any, ClassVar, Self

from torch import Tensor


class Batched:
    """The attributes named in `per_item` have an entry for each item, or one for all."""

    per_item: ClassVar[tuple[str, ...]] = ()

    def select(self, items: Tensor) -> Self:
        """A copy that holds only those `items`."""
        chosen = copy.copy(self)
        present = (name for name in self.per_item if name in vars(self))
        vars(chosen).update({name: select(vars(self)[name], items) for name in present})
        return chosen


def select(value: Any, items: Tensor) -> Any:
    """Those `items` of a tensor, of a `Batched` object, or of each in a list or tuple."""
    if isinstance(value, Tensor):
        return value if value.shape[:1] in ((), (1,)) else value[items.to(value.device)]
    if isinstance(value, list | tuple):
        return type(value)(select(part, items) for part in value)
    return value.select(items) if isinstance(value, Batched) else value
