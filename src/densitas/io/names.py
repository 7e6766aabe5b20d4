"""The words in a column's name, which say what its values alone cannot."""

import re
from collections.abc import Collection

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|[0-9]+")
_DURATIONS = ("duration", "elapsed", "length", "lap", "pace", "wait", "waiting", "delay", "runtime", "spent", "taken")


def words(name: str) -> list[str]:
    """In lower case: "customerID", "Customer ID" and "customer_id" have the same two."""
    return [word.lower() for word in _WORD.findall(name)]


def has_word(name: str, wanted: Collection[str]) -> bool:
    return any(word in wanted for word in words(name))


def names_a_date(name: str) -> bool:
    ends_so = words(name)[-1:] in (["dt"], ["on"], ["at"])
    return ends_so or bool(re.search(r"(?i)date|datum|fecha|day|time|when|birth|born|dob|visit|ymd|yyyy", name))


def names_a_duration(name: str) -> bool:
    return has_word(name, _DURATIONS)
