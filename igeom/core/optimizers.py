"""An optax optimizer as an option of compiled code. Two that were made alike are equal."""

from functools import partial
from types import FunctionType
from typing import Any

from igeom.core.errors import UsageError

_DEEPEST = 40  # closures inside closures; one that holds itself stops here


class Optimizer:
    """Each call of `optax.lbfgs()` makes new closures, which JAX would compile for again."""

    def __init__(self, solver: Any) -> None:
        import optax  # only now, since it is slow to import

        self.init, self.update = optax.with_extra_args_support(solver)
        self._key = _recipe((solver.init, solver.update), _DEEPEST)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Optimizer) and self._key == other._key


def read_solver(solver: Any) -> Optimizer | None:
    if solver is None:
        return None
    if not (hasattr(solver, "init") and hasattr(solver, "update")):
        raise UsageError(
            f"solver must be None or an optax optimizer, such as optax.lbfgs(), not {solver!r:.80}."
        )
    return Optimizer(solver)


class _Itself:
    """Equal only for the same object, which it keeps alive."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Itself) and self.value is other.value


def _recipe(value: Any, depth: int) -> Any:
    """optax's own functions count by their code and what they hold. A user's may read a global."""
    if value is None or isinstance(value, bool | int | float | str):
        return type(value), value
    kind: Any
    if isinstance(value, tuple | list):
        kind, parts = type(value), list(value)
    elif isinstance(value, dict):
        kind, parts = dict, list(value.items())
    elif isinstance(value, partial):
        kind, parts = partial, [value.func, value.args, value.keywords]
    elif isinstance(value, FunctionType) and value.__globals__["__name__"].startswith("optax."):
        held = [cell.cell_contents for cell in value.__closure__ or ()]
        kind, parts = value.__code__, [value.__defaults__, value.__kwdefaults__, *held]
    else:
        return _Itself(value)
    return (kind, *(_recipe(part, depth - 1) for part in parts)) if depth else _Itself(value)
