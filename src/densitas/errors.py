"""The error that a user's mistake raises, and the checks of options that every layer shares."""

from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from numbers import Integral, Real

_MOST_LISTED = 12


class DensitasError(ValueError):
    """Bad input or a bad option. The message names the cause and the fix."""


class DensitasWarning(UserWarning):
    """Something that went through, but that its user should know of."""


class ExtrapolationWarning(DensitasWarning):
    """A question about values far outside the training rows."""


def listing(items: Iterable[object], spelling: Callable[[object], str] = repr) -> str:
    shown = [spelling(item) for item in items]
    more = f" and {len(shown) - _MOST_LISTED} more" if len(shown) > _MOST_LISTED else ""
    return ", ".join(shown[:_MOST_LISTED]) + more


def unknown(what: str, given: object, known: Collection[object]) -> DensitasError:
    """The error for a name that is not among `known`, pointing to the nearest one."""
    spellings = {str(name).casefold(): name for name in known}
    nearest = get_close_matches(str(given).casefold(), spellings, n=1)
    advice = f"Did you mean {spellings[nearest[0]]!r}?" if nearest else f"Choose from {listing(known)}."
    return DensitasError(f"Unknown {what} {given!r}. {advice}")


def check_choice(option: str, given: object, known: Collection[object]) -> None:
    if not any(given == choice for choice in known):
        raise unknown(option, given, known)


def check_count(option: str, given: object, least: int = 1, otherwise: str | None = None) -> None:
    """Require a whole number of at least `least`, or the word `otherwise`."""
    if isinstance(given, str) and given == otherwise:
        return
    if isinstance(given, bool) or not isinstance(given, Integral) or int(given) < least:
        alternative = f", or {otherwise!r}" if otherwise else ""
        raise DensitasError(f"{option} must be a whole number of at least {least}{alternative}, not {given!r}.")


def check_level(level: object) -> None:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise DensitasError(f"An interval's level must be between 0 and 1, not {level!r}. For 90%, write 0.9.")


def is_number(given: object) -> bool:
    return isinstance(given, Real) and not isinstance(given, bool)
