"""Columns that say who or which a row is, and not what it is like. Their values never enter a model."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from densitas.io.cells import missing_as_null
from densitas.io.names import has_word, words
from densitas.numerics.arrays import Ints

ENOUGH_ROWS = 20  # with fewer, being unique says little
MOSTLY_UNIQUE = 0.45  # of the rows hold a value of their own
_NEARLY_ALL = 0.9
_PROBES = 500
_FEW_VALUES = 12  # a column of no more, whatever its name, tells nobody apart
_KEY_NAME = re.compile(r"(?i:^|[\W_])(?i:id|key|uuid|index|rownames?|unnamed)([\W_]|$)|[a-z](Id|ID)$")
_UNNAMED = ("column 1", "Unnamed: 0", "#", "rownames")
_QUANTITIES = words("age year years month months week weeks day days hour hours minute minutes time dose")
_PEOPLE = words(
    "customer cust client user patient member employee staff subject person student participant respondent "
    "household donor borrower applicant passenger guest driver visitor buyer contact"
)
_NUMBERS = ("id", "no", "nr", "num", "number", "key", "code")
_PERSONAL = words(
    "email phone telephone mobile tel fax ssn passport iban mrn username surname address firstname lastname "
    "fullname givenname familyname socialsecurity creditcard"
)
_BYTE = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_EMAIL = r"[^\s@]+@[^\s@]+\.\p{L}{2,}"
_FULL_NAME = r"^(?:\p{Lu}[\p{L}'.-]*,? ){1,3}\p{Lu}[\p{L}'.-]+$"
_UUID = r"^\{?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\}?$"
_FORMS = {
    "e-mail addresses": _EMAIL,
    "social security numbers": r"^[0-9]{3}-[0-9]{2}-[0-9]{4}$",
    "phone numbers": r"^(?:\+[1-9](?:[ ()/-]{0,2}[0-9]){9,14}|\+[1-9][0-9]{0,2}(?:\.[0-9]{1,4}){3,5}"
    r"|(?:(?:00)?1[-. ])?(?:\([0-9]{3}\) ?|[0-9]{3}[-. ])[0-9]{3}[-. ][0-9]{4}"
    r"|\(?0[1-9](?:[ ()/-]{0,2}[0-9]){8,10}|0[1-9](?:\.[0-9]{2}){4})(?: ?(?:x|ext\.?) ?[0-9]+)?$",
    "network addresses": rf"^(?:[1-9][0-9]{{1,2}}(?:\.{_BYTE}){{3}}|[0-9a-f]{{2}}(?:[:-][0-9a-f]{{2}}){{5}}"
    r"|[0-9a-f]{4}(?::[0-9a-f]{0,4}){3,7})$",
    "card or bank account numbers": r"^(?:[0-9]{4}(?:[ -][0-9]{4}){3}|[a-z]{2}[0-9]{2}(?: ?[0-9a-z]{4}){2}"
    r" ?[0-9]{4}(?: ?[0-9a-z]{1,4}){0,5})$",
    "random keys": rf"{_UUID}|^[0-9a-f]{{24,}}$",
    "street addresses": r"^[0-9]+[a-z]?,? (?:[\w.']+ ){1,4}(?:st|street|rd|road|ave|avenue|lane|ln|drive|blvd|way)\b",
}


@dataclass(frozen=True)
class Key:
    """Values that no real row has: the numbers from `start` up, padded to `digits`, between `prefix` and `suffix`."""

    start: int = 1
    prefix: str = ""
    digits: int = 0
    suffix: str = ""

    def values(self, first: int, count: int) -> pl.Series:
        numbers = np.arange(count, dtype=np.int64) + (self.start + first)
        if not (self.prefix or self.digits):
            return pl.Series(numbers)
        return pl.Series([f"{self.prefix}{x:0{self.digits}}{self.suffix}" for x in numbers.tolist()], dtype=pl.String)


def personal_reason(cells: pl.Series) -> str | None:
    """Why a column, as it was written, points to people however often its values recur."""
    if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
        distinct = cells.drop_nulls().unique(maintain_order=True).cast(pl.String)
        probes = (
            missing_as_null(distinct.gather_every(1 + len(distinct) // _PROBES), []).drop_nulls().str.to_lowercase()
        )
        if len(probes) and 2 * probes.str.contains("[0-9@]").sum() > len(probes):
            for what, form in _FORMS.items():
                if 2 * probes.str.contains(form).sum() > len(probes):
                    return f"an identifier: it holds {what}"
        count = len(distinct)
        if count > _FEW_VALUES and _are_people(cells.name, distinct):
            return "an identifier: it names people"
    elif (numbers := whole_numbers(cells.head(_PROBES * 20))) is not None:
        count = len(np.unique(numbers))
        if count > _FEW_VALUES and _are_card_numbers(numbers[:_PROBES]):
            return "an identifier: it holds card or bank account numbers"
        if numbers.max() < 10**6 and not _names_a_person(cells.name):  # too short, so `mobile` counts something
            return None
    else:
        return None
    is_named = _names_a_person(cells.name) or _names_a_detail(cells.name)
    return "an identifier: it is named as one" if is_named and count > _FEW_VALUES else None


def are_personal(cells: pl.Series) -> pl.Series:
    """Which cells of text have the form of an e-mail address, a phone number or the like."""
    return cells.str.strip_chars().str.to_lowercase().str.contains("|".join(_FORMS.values()))


def _are_people(name: str, distinct: pl.Series) -> bool:
    """Whether a column called "name" holds full names, or one called "customer", say, holds those or codes."""
    joined = "".join(words(name))
    form = _FULL_NAME if joined == "name" else f"{_FULL_NAME}|[0-9]{{2}}"
    return joined in ("name", *_PEOPLE) and 2 * distinct.str.contains(form).sum() > len(distinct)


def _names_a_person(name: str) -> bool:
    parts = words(name)
    joined = "".join(parts[-2:])
    return any(joined.removesuffix(end) in _PEOPLE and joined.endswith(end) for end in (*_NUMBERS, "name"))


def _names_a_detail(name: str) -> bool:
    parts = [word for word in words(name) if not word.isdigit()]
    parts = parts[:-1] if parts[-1:] and parts[-1] in _NUMBERS[:5] else parts
    return bool({"".join(parts[-1:]), "".join(parts[-2:])} & {*_PERSONAL})


def whole_numbers(series: pl.Series) -> Ints | None:
    """The values, if all are whole. pandas makes them floats as soon as one is missing."""
    if not (series.dtype.is_integer() or series.dtype == pl.Float64):
        return None
    if series.dtype.is_integer():
        whole = series.drop_nulls().cast(pl.Int64, strict=False)
        return whole.to_numpy() if len(whole) and not whole.has_nulls() else None
    for values in (series.head(100).to_numpy(), series.to_numpy()):
        values = values[~np.isnan(values)]
        if not (np.abs(values) < 2**53).all() or (values != np.rint(values)).any():
            return None
    return values.astype(np.int64) if len(values) else None


def _are_card_numbers(numbers: Ints) -> bool:
    """Whether all pass Luhn's check."""
    if numbers.min() < 10**12:
        return False
    digits = numbers[:, None] // 10 ** np.arange(19) % 10
    digits[:, 1::2] = sum(np.divmod(2 * digits[:, 1::2], 10))
    return not (digits.sum(1) % 10).any()


def unique_reason(series: pl.Series, may_number_rows: bool, is_first_in_file: bool) -> str | None:
    """Why a typed column has too many values of one row's own to model."""
    is_text = series.dtype in (pl.String, pl.Categorical)
    if not (is_text or (may_number_rows and series.dtype.is_integer())):
        return None
    present = series.drop_nulls()
    if is_first_in_file and may_number_rows and series.name in _UNNAMED and present.n_unique() == len(series):
        return "an identifier: it has no name, and its values do not repeat"
    if len(present) < ENOUGH_ROWS:
        return None
    if not is_text:
        return _reason_of_integers(series.name, whole_numbers(present))
    if present.is_unique().sum() < MOSTLY_UNIQUE * len(present):
        return None
    text = present.cast(pl.String)
    is_prose = text.str.contains(r"\S\s+\S+\s+\S").sum() > len(text) / 2
    # Words that many rows share, as job titles are, name no one thing.
    is_shared = text.str.contains("[0-9]").sum() < len(text) / 2 and text.n_unique() < _NEARLY_ALL * len(text)
    what = "free text" if is_prose or is_shared else "an identifier"
    return f"{what}: {present.n_unique():,} different values in {len(present):,} rows"


def _reason_of_integers(name: str, values: Ints | None) -> str | None:
    if values is None:
        return None
    ordered = np.sort(values)
    is_new = np.r_[True, ordered[1:] != ordered[:-1], True]
    repeats, is_key = len(is_new) - np.count_nonzero(is_new), bool(_KEY_NAME.search(name))
    is_run = not repeats and ordered[0] in (0, 1) and ordered[-1] - ordered[0] == len(ordered) - 1
    if is_run and (is_key or not has_word(name, _QUANTITIES)):
        return "an identifier: it numbers the rows"
    if is_key and repeats <= 0.05 * len(ordered):
        return "an identifier: named as one, and its values do not repeat"
    if names_a_code(name, values) and np.count_nonzero(is_new[1:] & is_new[:-1]) >= MOSTLY_UNIQUE * len(ordered):
        return "an identifier: named as a code, and its values seldom repeat"
    return None


def names_a_code(name: str, values: Ints) -> bool:
    """Whether whole numbers are named as codes. A page's or a visit's number is short, and is a quantity."""
    last = "".join(words(name)[-1:])
    if last in ("id", "code", "zip", "zipcode", "postcode", "sku"):
        return bool(values.min() >= 0)
    return last in (*_NUMBERS, "account", "acct") and bool(values.min() >= 1000)


def key_like(series: pl.Series) -> Key:
    """Fresh values in the style of the column's own, unless those could then be some other real person's."""
    numbers, is_personal = whole_numbers(series), personal_reason(series) and not _names_a_person(series.name)
    if series.dtype.is_numeric():
        if numbers is None or (is_personal and numbers.min() >= 10**7):
            return Key()
        return Key(_past(int(numbers.max())) if numbers.max() < 10**17 else 1)
    text = series.drop_nulls().cast(pl.String)
    if 2 * text.str.contains(_EMAIL).sum() > len(text):  # a domain that is reserved for examples
        return _after(text, "sample", "@example.invalid")
    if text.str.to_lowercase().str.contains(_UUID).all():
        return _after(text, "00000000-0000-4000-8000-", "", 12)
    parts = text.str.extract_groups(r"^([\p{L}_#-]{0,12})([0-9]{1,15})$").struct.unnest()
    if not is_personal and len(text) >= ENOUGH_ROWS and parts[:, 0].n_unique() == 1 and parts[0, 0] is not None:
        return _after(text, parts[0, 0], "", min(map(len, parts[:, 1].head(_PROBES))))
    return _after(text, "sample-", "")


def _after(text: pl.Series, prefix: str, suffix: str, digits: int = 0) -> Key:
    taken = text.str.strip_prefix(prefix).str.strip_suffix(suffix).filter(text.str.starts_with(prefix))
    numbers = taken.cast(pl.Int64, strict=False).drop_nulls().to_numpy()
    return Key(_past(int(numbers.max())) if len(numbers) and numbers.max() < 10**17 else 1, prefix, digits, suffix)


def _past(greatest: int) -> int:
    """The next round number, which does not give the greatest real one away."""
    unit = 10 ** (len(str(max(greatest, 0))) - 1)
    return int((max(greatest, 0) // unit + 1) * unit)
