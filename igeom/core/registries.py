"""Families, or models, by name."""

import difflib
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from igeom.core.arrays import require_float64
from igeom.core.errors import UsageError

Made = TypeVar("Made")


class Registry(Generic[Made]):
    def __init__(self, noun: str, constructors: Mapping[str, Callable[..., Made]]) -> None:
        self.noun, self.constructors = noun, dict(constructors)

    def register(self, name: str, constructor: Callable[..., Made], replace: bool) -> None:
        if not isinstance(name, str) or not callable(constructor):
            raise UsageError(f"register takes a name, and a function that returns a {self.noun}.")
        if name in self.constructors and not replace:
            raise UsageError(
                f"A {self.noun} named {name!r} exists. Choose another, or pass replace=True."
            )
        self.constructors[name] = constructor

    def names(self) -> list[str]:
        return sorted(self.constructors)

    def get(self, name: str, /, **settings: Any) -> Made:
        require_float64()
        if name not in self.constructors:
            close = difflib.get_close_matches(str(name).lower(), self.constructors, n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            known = ", ".join(self.names())
            raise UsageError(f"No {self.noun} is named {name!r}.{hint} Known: {known}.")
        signature = inspect.signature(constructor := self.constructors[name])
        try:
            signature.bind(**settings)
        except TypeError as error:
            wanted = ", ".join(signature.parameters) or "none"
            raise UsageError(f"The settings of {name!r} are: {wanted} ({error}).") from None
        return constructor(**settings)
