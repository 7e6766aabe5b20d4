"""The condition in a declared rule such as "cigarettes only if smoker = yes"."""

import json
import operator
import re
from collections.abc import Callable

from densitas.errors import DensitasError
from densitas.table.columns import Label, Labels, Number
from densitas.table.rules.applicability import written
from densitas.table.rules.expressions import UnsupportedError
from densitas.table.rules.kinds import OnlyIf
from densitas.table.schema import Schema

_VALUE = r""""(?:[^"\\]|\\.)*"|'[^']*'|[^,]+?"""
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_SPELLINGS = {"==": "=", "≤": "<=", "≥": ">=", "≠": "!="}
_OPERATOR = r"[<>!=]=|[<>=≤≥≠]|(?<=\s)(?i:not\s+in|in|between)\b"


def only_if(column: str, text: str, name: str, named: Callable[[str], str], schema: Schema) -> OnlyIf:
    """`name` is the pattern of a column as it may be written, and `named` says which it is."""
    if found := re.fullmatch(rf"([^<>=]+?)\s*([<>]=?)\s*({name})\s*([<>]=?)\s*([^<>=]+)", text):
        source, tests = named(found[3]), [(_MIRRORED[found[2]], found[1]), (found[4], found[5])]
    elif found := re.fullmatch(rf"({name})\s*({_OPERATOR})\s*(.+)", text, re.DOTALL):
        sign = " ".join(found[2].lower().split())
        source, tests = named(found[1]), [(_SPELLINGS.get(sign, sign), found[3])]
        if sign == "between":
            tests = list(zip((">=", "<="), re.split(r"\s+(?i:and)\s+", found[3]), strict=True))
    else:
        raise UnsupportedError
    own = schema[source]
    return OnlyIf(column, source, _labels(own, tests)) if isinstance(own, Labels) else _interval(column, own, tests)


def _unquoted(text: str) -> str:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        return json.loads(text, strict=False) if text[0] == '"' else text[1:-1]
    return text


def _labels(source: Labels, tests: list[tuple[str, str]]) -> tuple[Label, ...]:
    codes = set(range(len(source.labels)))
    for sign, text in tests:
        if sign not in _COMPARISONS:
            inside = re.sub(r"^[\[({](.*)[\])}]$", r"\1", text)
            members = re.findall(rf"\s*({_VALUE})\s*(?:,|\Z)", inside) if sign.endswith("in") else [text]
            listed = {int(source.code_of(_unquoted(member))) for member in members}
            codes = codes & listed if sign in ("=", "in") else codes - listed
        elif source.is_numeric:
            codes = {code for code in codes if _COMPARISONS[sign](float(source.labels[code]), float(text))}
        elif source.kind == "ordinal":
            codes = {code for code in codes if _COMPARISONS[sign](code, source.code_of(_unquoted(text)))}
        else:
            raise DensitasError(f"The labels of {source.name!r} have no order. List those that are meant, after 'in'.")
    if not codes:
        raise DensitasError(f"No label of {source.name!r} meets the rule's condition. Correct it.")
    return tuple(source.labels[code] for code in sorted(codes))


def _interval(column: str, source: Number, tests: list[tuple[str, str]]) -> OnlyIf:
    if tests[0][0] == "=":
        tests = [(">=", tests[0][1]), ("<=", tests[0][1])]
    ends = {sign[0]: source.code_of(_unquoted(text)) for sign, text in tests}
    if len(ends) < len(tests) or not {"<", ">"} >= ends.keys():
        raise DensitasError(
            f'A rule\'s condition on {source.name!r} is one range, as in "20 <= age <= 65". Correct it.'
        )
    is_strict = {sign[0]: len(sign) == 1 for sign, _ in tests}
    if len(set(is_strict.values())) > 1:  # as in 20 <= age < 65: the open end moves in by one step
        step = source.resolution or 1e-9 * source.spread
        ends = {sign: end + is_strict[sign] * (step if sign == ">" else -step) for sign, end in ends.items()}
    if ends.get(">", -float("inf")) > ends.get("<", float("inf")):
        raise DensitasError(f"No value of {source.name!r} meets the rule's condition. Swap its ends.")
    low, high = (written(source, ends[sign]) if sign in ends else None for sign in "><")
    return OnlyIf(column, source.name, (), low, high, all(is_strict.values()))
