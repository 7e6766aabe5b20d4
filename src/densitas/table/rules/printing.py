"""Names, labels and formulas as they would be typed, so that parsing gives them back."""

import json
import keyword
import re
from collections.abc import Sequence

from densitas.table.columns import Label

_BARE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_BARE_LABEL = re.compile(r"\w([\w.:+/-]| (?! ))*(?<! )")


def name(text: str) -> str:
    is_bare = _BARE_NAME.fullmatch(text) and not keyword.iskeyword(text)
    return text if is_bare else "`" + text.replace("`", "``") + "`"


def number(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")


def label(value: Label) -> str:
    if isinstance(value, str):
        return value if _BARE_LABEL.fullmatch(value) else json.dumps(value, ensure_ascii=False)
    return number(value) if isinstance(value, float) else str(value)


def _divisor(factor: float) -> float | None:
    """18 for 1/18: the reciprocal, where it is shorter to write and gives the same float."""
    short = float(f"{1 / factor:.12g}")
    return short if 1 / short == factor and len(number(short)) < len(number(factor)) else None


def _scaled(factor: float, text: str) -> str:
    if factor == 1:
        return text
    return f"{text} / {number(divisor)}" if (divisor := _divisor(factor)) else f"{number(factor)} * {text}"


def linear(terms: Sequence[str], slopes: Sequence[float], constant: float) -> str:
    if len(terms) > 1 and len(set(slopes)) == 1 and 1 != slopes[0] > 0:
        terms, slopes = [f"({' + '.join(terms)})"], slopes[:1]
    parts = [(slope, _scaled(abs(slope), term)) for term, slope in zip(terms, slopes, strict=True)]
    if constant:
        parts.insert(0 if slopes[0] < 0 < constant else len(parts), (constant, number(abs(constant))))
    text = " ".join(f"{'-' if sign < 0 else '+'} {part}" for sign, part in parts)
    return text[2:] if text[0] == "+" else "-" + text[2:]


def product(terms: Sequence[str], powers: Sequence[float], constant: float) -> str:
    raised = [(p, term if abs(p) == 1 else f"{term}^{number(abs(p))}") for term, p in zip(terms, powers, strict=True)]
    above, below = " * ".join(x for p, x in raised if p > 0), "".join(f" / {x}" for p, x in raised if p < 0)
    return _scaled(constant, above + below) if above else number(constant) + below
