"""The one exception that a user's mistake raises, and help in wording it."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause and the fix."""


def listed(names: Iterable[object], most: int = 6) -> str:
    """Quote the first few names and count the rest."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the known name nearest to ``name``, if one is near."""
    near = get_close_matches(name, list(known), n=1, cutoff=0.7)
    return f" Did you mean {near[0]!r}?" if near else ""


def require_choice(what: str, value: object, choices: Iterable[str]) -> None:
    """Refuse a ``value`` that is not one of ``choices``."""
    known = list(choices)
    if value not in known:
        raise InputError(f"{what} is {value!r}; it must be one of {listed(known, 20)}.")


def require_count(what: str, value: object, least: int, most: int) -> None:
    """Refuse a ``value`` that is not a whole number from ``least`` to ``most``."""
    whole = getattr(value, "__index__", None)
    if whole is None or isinstance(value, bool) or not least <= whole() <= most:
        raise InputError(
            f"{what} is {value!r}; it must be a whole number from {least} to {most:,}."
        )
