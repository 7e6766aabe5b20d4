"""Numbers as people write them: decimal commas, thousands separators, currency and percent signs."""

import polars as pl

from densitas.io.cells import Spelling, ambiguous

CURRENCIES = "$€£¥₹"
_UNIT = f"[{CURRENCIES}%]"
_UNIT_WORD = r"^([-+]?[0-9][0-9.,]*)( ?[\p{L}°]{1,6}(?:/\p{L}{1,4})?[23]?)$"
_GROUPS = "[0-9]+|[1-9][0-9]{{0,2}}(?:[{0} '\u2019][0-9]{{3}})+|[1-9][0-9]?(?:[{0}][0-9]{{2}})+[{0}][0-9]{{3}}"
# By decimal mark. Python's and Polars' regular expressions both take these.
PATTERNS = {
    mark: rf"^[-+]?(?:(?:{_GROUPS.format(other)})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?$"
    for mark, other in (".,", ",.")
}
_INFINITE = r"^(?i)[-+]?inf(inity)?$"
_SCALED = rf"[{CURRENCIES}] ?[0-9.,]+ ?[kKmMbB]"
_POWERS = {"[kK]": 3, "(?:MM?|mn?)": 6, "(?:[bB]n?)": 9}  # after an amount of money


def bare(cells: pl.Series) -> pl.Series:
    """Without currency and percent signs, with $5M as 5e6, and with an accountant's minus as a first one."""
    if not cells.str.contains(rf"{_UNIT}|^\(|-$").any():
        return cells
    for suffix, power in _POWERS.items() if cells.str.contains(rf"[{CURRENCIES}].*[A-Za-z]").any() else ():
        cells = cells.str.replace(rf"^([-+(]?[{CURRENCIES}] ?[0-9.,]+) ?{suffix}(\)?)$", f"${{1}}e{power}${{2}}")
    plain = cells.str.replace(rf"^([-+(]?){_UNIT} ?| ?{_UNIT}(\)?)$", "${1}${2}")
    return plain.str.replace(r"^\(([0-9][0-9.,e]*)\)$|^([0-9][0-9.,]*)-$", "-${1}${2}")


def unit_word(cells: pl.Series) -> str | None:
    """The one word, such as " kg", that follows the number in most cells."""
    words = cells.str.extract(_UNIT_WORD, 2).drop_nulls()
    words = words.filter(~words.str.contains("^[eE][23]$"))
    return words[0] if 2 * len(words) > cells.count() and words.str.strip_chars().n_unique() == 1 else None


def parse(cells: pl.Series, known: Spelling, notes: list[str]) -> tuple[pl.Series, Spelling]:
    """The cells as numbers, null where they are none, and the spelling if it was not the plain one."""
    units = cells.str.extract(f"({_UNIT})").drop_nulls().unique()
    digits = bare(cells) if len(units) <= 1 else cells  # dollars and euros do not add up
    unit = units[0] if len(units) == 1 else None
    if not len(units) and unit_word(cells.drop_nulls().head(100)) and (word := unit_word(cells)):
        unit = word.strip()
        digits = cells.str.strip_suffix(unit).str.strip_chars()
    fits = {mark: digits.str.contains(pattern).fill_null(False) for mark, pattern in PATTERNS.items()}
    mark = _decimal_mark(digits, fits, known)
    valid = digits.set(~(fits[mark] | digits.str.contains(_INFINITE).fill_null(False)), None)
    grouping = "[, '\u2019]" if mark == "." else "[. '\u2019]"
    is_grouped = bool(valid.str.contains(grouping).any())
    plain = valid.str.replace_all(grouping, "").str.replace(",", ".", literal=True)
    has_comma = mark == "," and bool(valid.str.contains(",", literal=True).any())
    found = ["a decimal comma"] * has_comma + ["thousands separators"] * is_grouped
    found += [f"the unit {unit!r}"] if unit else []
    found += ["K, M and B for thousands, millions and billions"] * bool(cells.str.contains(_SCALED).any())
    found += ["an accountant's minus"] if cells.filter(valid.is_not_null()).str.contains(r"^\(|-$").any() else []
    if found:
        notes.append(f"Column {cells.name!r}: read numbers with {' and '.join(found)}.")
    # Where values have three decimals, 1.234 may be our own output.
    dots_group = mark == "," and valid.str.contains(".", literal=True).any() and not valid.str.contains(r",\d{3}").any()
    return cast(plain), Spelling(mark if has_comma or is_grouped else None, dots_group=bool(dots_group), unit=unit)


def cast(plain: pl.Series) -> pl.Series:
    """Plainly written numbers, as integers if all of them are."""
    numbers = plain.cast(pl.Float64, strict=False)
    if plain.head(100).cast(pl.Int64, strict=False).null_count() > numbers.head(100).null_count():
        return numbers
    whole = plain.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == numbers.null_count() else numbers


def _decimal_mark(digits: pl.Series, fits: dict[str, pl.Series], known: Spelling) -> str:
    points, commas = int((fits["."] & ~fits[","]).sum()), int((fits[","] & ~fits["."]).sum())
    if points or commas:
        return "," if commas > points else "."
    if (doubtful := fits["."] & digits.str.contains(",", literal=True)).any():
        if known.decimal:
            return known.decimal
        # Whoever writes 250 and 1,250 in one column does not mean 250.000 and 1.250.
        if digits.str.contains(r"^-?[1-9]\d\d$").any() and digits.filter(doubtful).str.ends_with("0").any():
            return "."
    elif not (doubtful := fits["."] & digits.str.contains(".", literal=True)).any():
        return "."
    elif known.dots_group is not None:
        return "," if known.dots_group else "."
    raise ambiguous(digits, doubtful, "may have three decimals or a thousands separator", "decimal", (",", "."))
