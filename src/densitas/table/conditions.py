"""Conditions as typed, parsed into events. Nothing in them is ever evaluated."""

import csv
import itertools
import re
from collections.abc import Iterable, Mapping
from typing import Any

from densitas.errors import DensitasError
from densitas.table.events import Both, Event, Interval, Not
from densitas.table.schema import Schema

_OPERATOR = r"\s*(?:[<>!=]=|[<>=≤≥≠])|\s+(?i:not\s+in|in|between)\s|\s+(?i:is(?:\s+not)?(?=\s+missing\b))"
_SPELLINGS = {"==": "=", "≤": "<=", "≥": ">=", "≠": "!="}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_EXAMPLES = '"age >= 60", "pain = strong", "pain in mild,strong", "income is missing" or "40 <= age < 60"'


def parse_conditions(schema: Schema, texts: Iterable[str]) -> Event:
    """The event in which every condition holds. A text may join several with "and"."""
    # Matching the schema's own names lets them hold spaces, operators and the word "and".
    known = "|".join(re.escape(name) for name in sorted(schema.names, key=len, reverse=True))
    name = rf"""["'`]?(?P<name>{known})["'`]?"""
    event: dict[str, Any] = {}
    for text in texts:
        for clause in _clauses(text, name):
            for column, operator, value in _comparisons(clause.strip(), name, schema):
                wanted = _wanted(operator, value, clause)
                event[column] = Both(event[column], wanted) if column in event else wanted
    return event


def _clauses(text: str, name: str) -> list[str]:
    """Split at each "and" that has a whole comparison on either side, outside quotes."""
    masked = re.sub(rf'{name}(?={_OPERATOR})|"[^"]*"', lambda found: "_" * len(found[0]), text)
    parts, clauses, start = list(re.finditer(r"\s+(?i:and)\s+|\s*&&?\s*|$", masked)), [], 0
    for joint, following in itertools.pairwise(parts):
        if re.search(_OPERATOR, masked[start : joint.start()]) and re.search(
            _OPERATOR, masked[joint.end() : following.start()]
        ):
            clauses.append(text[start : joint.start()])
            start = joint.end()
    return [*clauses, text[start:]]


def _comparisons(clause: str, name: str, schema: Schema) -> list[tuple[str, str, str]]:
    if found := re.fullmatch(rf"{name}(?P<operator>{_OPERATOR})(?P<value>.*)", clause, re.DOTALL):
        return [(found["name"], found["operator"], found["value"])]
    if found := re.fullmatch(rf"(?P<low>.+?)(?P<first>[<>]=?)\s*{name}\s*(?:(?P<second>[<>]=?)(?P<high>.+))?", clause):
        second = [(found["name"], found["second"], found["high"])] if found["second"] else []
        return [(found["name"], _MIRRORED[found["first"]], found["low"]), *second]
    parts = [part.strip(" \"'`") for part in re.split(_OPERATOR, clause)]
    if len(parts) in (2, 3) and all(parts):
        schema.index(parts[len(parts) - 2])  # says which column was probably meant
    raise DensitasError(f"Cannot read the condition {clause!r}. Write it like {_EXAMPLES}.")


def _wanted(operator: str, text: str, clause: str) -> Any:
    operator = " ".join(operator.lower().split())
    operator, value = _SPELLINGS.get(operator, operator), _unquoted(text)
    ends = re.split(r"\s+(?i:and)\s+", text.strip())
    if not value or "\n" in value or "\r" in value or (operator == "between" and len(ends) != 2):
        raise DensitasError(f"Cannot read the value in the condition {clause!r}. Write it like {_EXAMPLES}.")
    if operator in ("is", "is not"):
        if value.lower() != "missing":
            raise DensitasError(f"Cannot read the condition {clause!r}. Write it like {_EXAMPLES}.")
        return None if operator == "is" else Not(None)
    if operator == "between":
        return Interval(_unquoted(ends[0]), _unquoted(ends[1]))
    if operator.endswith("in"):
        inside = re.sub(r"^[\[({](.*)[\])}]$", r"\1", text.strip())
        members = [_unquoted(member) for member in next(csv.reader([inside.strip()], skipinitialspace=True), [])]
        return members if operator == "in" else Not(members)
    if operator in ("=", "!="):
        return value if operator == "=" else Not(value)
    if operator.startswith(">"):
        return Interval(low=value, includes_low=operator == ">=")
    return Interval(high=value, includes_high=operator == "<=")


def _unquoted(text: str) -> str:
    return re.sub(r"""^(["'])(.*)\1$""", r"\2", text.strip())


def in_words(event: Event | str) -> str:
    """An event as it could be typed."""
    if not isinstance(event, Mapping):
        return str(event)
    return " and ".join(_in_words(str(name), wanted) for name, wanted in event.items())


def _in_words(name: str, wanted: Any) -> str:
    match wanted:
        case None:
            return f"{name} is missing"
        case Both(first, second):
            return f"{_in_words(name, first)} and {_in_words(name, second)}"
        case Not(part):
            return f"not ({_in_words(name, part)})"
        case tuple([low, high]):
            return _in_words(name, Interval(low, high))
        case Interval(low, high, includes_low, includes_high):
            ends = (low, ">" + "=" * includes_low), (high, "<" + "=" * includes_high)
            return " and ".join(f"{name} {sign} {end}" for end, sign in ends if end is not None) or f"any {name}"
        case list() | set() | frozenset() | range():
            return f"{name} in {', '.join(map(str, wanted))}"
    return f"{name} = {wanted}"
