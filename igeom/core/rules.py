"""Conditions on plain numbers, such as a family's settings, with the words for their failure."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from igeom.core.arrays import is_traced, show
from igeom.core.batches import first_row
from igeom.core.errors import DomainError

Rule = tuple[Any, str]  # where it holds, and what to say where it does not


def all_hold(rules: Sequence[Rule]) -> Any:
    return reduce(lambda a, b: a & b, (holds for holds, _ in rules), True)


def enforce(rules: Sequence[Rule], **values: Any) -> None:
    """Raise for the first row that breaks a rule, quoting `values` there. Traced values pass."""
    if is_traced([holds for holds, _ in rules]):
        return
    failed = ~np.asarray(all_hold(rules))
    if failed.any():
        index, where = first_row(failed)
        reason = next(
            why for holds, why in rules if not np.broadcast_to(holds, failed.shape)[index]
        )
        raise DomainError(f"{where}{quote(values, failed.shape, index)}: {reason}")


def quote(values: dict[str, Any], shape: tuple[int, ...], index: tuple[int, ...]) -> str:
    """The `values` of one row of a batch, as text."""

    def in_row(value: Any) -> str:
        value = np.asarray(value)
        row = (
            value[index]
            if value.shape[: len(shape)] == shape
            else np.broadcast_to(value, shape)[index]
        )
        return f"{row:.15g}" if row.ndim == 0 else show(row)

    return ", ".join(f"{name} = {in_row(v)}" for name, v in values.items() if v is not None)
