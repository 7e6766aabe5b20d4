"""Labels as people type them: which cells are missing values, and which spellings are one label."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection

import polars as pl

from densitas.errors import listing
from densitas.io.cells import MISSING_MARKS, MISSING_WORDS, missing_note
from densitas.io.limits import MOST_LABELS

MANY_LABELS = 30
_ANSWERS = ({"yes", "no"}, {"y", "n"}, {"t", "f"}, {"m", "f"}, {"h", "t"}, {"on", "off"})
_REGIONS = {"EU", "EMEA", "APAC", "LATAM"}
_STRAY_SHARE = 0.1
_INVISIBLE = re.compile(r"[\x00\u200b\ufeff]|\x1b\[[0-9;]*m")


def trimmed(label: str) -> str:
    """Without the differences that cannot be seen."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", label)).split())


def folded(label: str) -> str:
    """What all spellings of a label have in common."""
    plain = re.sub("[\uff01-\uff5e]", lambda wide: unicodedata.normalize("NFKC", wide[0]), trimmed(label))
    if re.fullmatch(r"([A-Za-z])\1+|(?:([A-Za-z])\2)+", plain, re.IGNORECASE):  # AA, Aa and aa are three genotypes
        return plain
    return re.sub(r"(?<=[^\W\d]{2})\.$", "", plain.casefold())


def tidy(text: pl.Series, notes: list[str]) -> pl.Series:
    """The labels with nulls for missing values, and each in its commonest spelling."""
    distinct = text.unique().drop_nulls()
    if len(distinct) > MOST_LABELS:  # too many to model, so their spellings do not matter
        return text.set(text.is_in(MISSING_WORDS), None)
    spellings = {label: trimmed(label) for label in distinct}
    absent = _missing_among(set(spellings.values()))
    notes += missing_note(text.name, absent)
    if "NA" in spellings.values() and "NA" not in absent:
        notes.append(f"Column {text.name!r}: kept 'NA' as a label among codes. If it means missing, pass --missing NA.")
    groups = defaultdict(list)
    for label in sorted(set(spellings.values()) - absent):
        groups[folded(label)].append(label)
    merged = _merged(text, spellings, groups) if any(len(group) > 1 for group in groups.values()) else {}
    final = {label: None if plain in absent else merged.get(plain, plain) for label, plain in spellings.items()}
    changes = {label: new for label, new in sorted(final.items()) if new != label}
    if respelt := {label: new for label, new in changes.items() if new is not None}:
        meant = listing(dict.fromkeys(respelt.values()))
        # Among many labels, one may point to a person, and notes are saved with the model.
        what = f"{len(respelt):,} spellings as commoner ones" if len(groups) >= MANY_LABELS else None
        notes.append(f"Column {text.name!r}: read {what or f'{listing(respelt)} as {meant}'}.")
    return text.replace(changes) if changes else text


def _missing_among(labels: set[str]) -> set[str]:
    absent = labels & {*MISSING_WORDS, *MISSING_MARKS}
    others = labels - absent
    if (len(others) > 1 and all(re.fullmatch("[A-Z]{2}", label) for label in others)) or others & _REGIONS:
        absent -= {"NA"}  # Namibia, or North America
    if not all(any(map(str.isalnum, label)) for label in others):
        absent -= {*MISSING_MARKS}  # - beside +
    return absent


def _merged(text: pl.Series, spellings: dict[str, str], groups: dict[str, list[str]]) -> dict[str, str]:
    counts: dict[str, int] = defaultdict(int)
    for label, count in text.alias("label").drop_nulls().value_counts().iter_rows():
        counts[spellings[label]] += count
    is_answer = any(set(groups) <= answers for answers in _ANSWERS)
    merged: dict[str, str] = {}
    for key, group in groups.items():
        usual = max(group, key=lambda label: (counts[label], label))
        total = sum(counts[label] for label in group)
        is_stray = total - counts[usual] <= max(_STRAY_SHARE * total, counts[usual] > 2)
        if is_answer or is_stray or _is_word(key, group):
            merged |= dict.fromkeys(group, usual)
    # If case tells some codes apart, it may tell them all apart.
    by_case = any(len(group) > 1 and group[0] not in merged for group in groups.values())
    return {label: usual for label, usual in merged.items() if not by_case or _is_word(folded(label), [label, usual])}


def _is_word(key: str, spellings: Collection[str]) -> bool:
    """Whether these are one word in the usual cases, rather than codes such as Mb and MB."""
    if key in ("yes", "no"):
        return True
    is_usual = all(x in (x.lower(), x.upper(), x.title(), x.capitalize()) for x in spellings)
    return is_usual and len({letter for letter in key if letter.isalpha()}) >= 3
