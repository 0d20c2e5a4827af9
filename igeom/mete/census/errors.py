"""The error of a census that cannot be read."""

from collections.abc import Sequence

from igeom.core.errors import DomainError


class CensusError(DomainError):
    """A census is unreadable or ambiguous. The message names the row or column at fault."""


def quoted(text: object) -> str:
    """A user's text, shortened, and with control characters spelled out for a terminal."""
    text = str(text)
    return repr(text if len(text) <= 80 else text[:77] + "...")


def listed(texts: Sequence[str]) -> str:
    return ", ".join(map(quoted, texts[:12])) + (", ..." if len(texts) > 12 else "")
