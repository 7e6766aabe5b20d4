"""Text that a spreadsheet would run as a formula is written with a leading quote, and read without it."""

import re

import polars as pl

# Text that already has such a quote gets another, so that the way back is exact.
_FORMULA = r"'*[-+=@\t\r][\s\S]"
_NUMBER = r"^[-+][$€£]?[0-9.,]+(?:[eE][-+]?[0-9]+)?%?$|^-+$|^-inf$"


def defused(frame: pl.DataFrame) -> pl.DataFrame:
    columns = []
    for series in frame:
        if series.dtype in (pl.String, pl.Categorical, pl.Enum):
            series = series.cast(pl.String)
            if (risky := series.str.contains(f"^{_FORMULA}") & ~series.str.contains(_NUMBER)).any():
                series = ("'" + series).zip_with(risky.fill_null(False), series).alias(series.name)
        columns.append(series.alias(re.sub(f"^({_FORMULA})", r"'\1", series.name)))
    return pl.DataFrame(columns)


def restored(series: pl.Series) -> pl.Series:
    is_quoted = series.dtype == pl.String and series.str.starts_with("'").any()
    return series.str.replace(f"^'({_FORMULA})", "${1}") if is_quoted else series


def restored_name(name: str) -> str:
    return re.sub(f"^'({_FORMULA})", r"\1", name)
