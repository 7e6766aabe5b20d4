"""What a column of text means: gaps, numbers, dates, truth values or labels."""

import polars as pl

from densitas.errors import DensitasError

GAP_WORDS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "?")
_GAP_WORDS_AMONG_NUMBERS = (*GAP_WORDS, "na", "None", "none", "NaT", "missing", "-", ".")
TRUTH = {"true": True, "false": False}
_ISO_DATE = r"^\d{4}-\d\d-\d\d"
_MOSTLY = 0.9


def interpret(text: pl.Series) -> pl.Series:
    """The column as the type that all its cells spell, or else as labels."""
    cells = _cells(text)
    present = cells.drop_nulls()
    if present.str.contains(r"^0\d+$").any():  # a leading zero marks a code
        return as_labels(text)
    if len(present) and present.str.to_lowercase().is_in(list(TRUTH)).all():
        return cells.str.to_lowercase().replace_strict(TRUTH, default=None, return_dtype=pl.Boolean)
    numbers = present.cast(pl.Float64, strict=False).drop_nulls()
    if len(numbers) == len(present) or (len(numbers) >= _MOSTLY * len(present) and numbers.n_unique() > 12):
        whole = cells.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == cells.null_count() else as_numbers(text)
    if present.str.contains(_ISO_DATE).sum() >= _MOSTLY * len(present):
        return as_dates(text)
    _refuse_ambiguous(present)
    return as_labels(text)


def as_labels(text: pl.Series) -> pl.Series:
    cells = text.str.strip_chars()
    labels = cells.set(cells.is_in(GAP_WORDS), None)
    distinct = labels.drop_nulls().unique()
    if len(distinct) > 1 and distinct.str.contains(r"^[A-Z]{2}$").all():  # Namibia, or North America
        return labels.set(cells.eq_missing("NA"), "NA")
    return labels


def as_numbers(text: pl.Series) -> pl.Series:
    cells = _cells(text)
    return _complete(cells, cells.cast(pl.Float64, strict=False), "a number")


def as_dates(text: pl.Series) -> pl.Series:
    cells = _cells(text)
    if (cells.str.len_chars() <= 10).all():
        return _complete(cells, cells.str.to_date("%Y-%m-%d", strict=False), "a date such as 2024-01-31")
    spelt = cells.str.replace(" ", "T").str.replace(r"Z$", "+00:00").str.replace(r"^(.{10})$", "${1}T00:00")
    spelt = spelt.str.replace(r"(T\d\d:\d\d)($|[+-])", "${1}:00${2}")
    zone = "%#z" if spelt.str.contains(r"T.*[+-]").any() else ""
    times = spelt.str.to_datetime(f"%Y-%m-%dT%H:%M:%S%.f{zone}", time_unit="us", strict=False)
    return _complete(cells, times, "a time such as 2024-01-31 09:30")


def _cells(text: pl.Series) -> pl.Series:
    cells = text.str.strip_chars()
    return cells.set(cells.is_in(_GAP_WORDS_AMONG_NUMBERS), None)


def _complete(cells: pl.Series, parsed: pl.Series, expected: str) -> pl.Series:
    failed = (parsed.is_null() & cells.is_not_null()).arg_true()
    if len(failed):
        raise DensitasError(
            f"Column {cells.name!r}, row {failed[0] + 1}: {cells[failed[0]]!r} is not {expected}. "
            "Correct the cell, leave it empty, or declare the column categorical when fitting."
        )
    return parsed


def _refuse_ambiguous(present: pl.Series) -> None:
    """Numbers and dates in a local spelling must not pass for labels."""
    for pattern, mark, advice in (
        (r"^[-+]?\d[\d.,]*$", ",", "Write numbers with a decimal point and no thousands separator"),
        (r"^\d\d?[/.-]\d\d?[/.-]\d{4}\b", "", "Write dates as 2024-01-31"),
    ):
        marked = present.filter(present.str.contains(mark, literal=True))
        if len(marked) and present.str.contains(pattern).all():
            raise DensitasError(
                f"Column {present.name!r} holds values such as {marked[0]!r}, which can be read in more than "
                f"one way. {advice}, or declare the column categorical."
            )
