"""Tables laid out as plain text."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

type Records = Sequence[Mapping[str, Any]]
type Columns = Mapping[str, Sequence[Any]]


def filled_columns(records: Records) -> Columns:
    """The records by column, without the columns that are empty."""
    names = dict.fromkeys(name for record in records for name in record)
    columns = {name: [record.get(name) for record in records] for name in names}
    return {name: values for name, values in columns.items() if any(value not in (None, "") for value in values)}


def text_table(table: Records | Columns, spell: Callable[[float], str] = "{:.6g}".format) -> str:
    """Words go to the left and numbers to the right. `spell` writes the floats."""
    laid_out = []
    for name, values in (table if isinstance(table, Mapping) else filled_columns(table)).items():
        cells = [name, *("" if x is None else spell(x) if isinstance(x, float) else str(x) for x in values)]
        justify = str.ljust if any(isinstance(value, str) for value in values) else str.rjust
        width = max(map(len, cells))
        laid_out.append([justify(cell, width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*laid_out, strict=True))


def percent(share: float) -> str:
    """A share that never rounds to nothing or to all."""
    rest = min(share, 1 - share)
    if 0 < rest < 0.0005:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < rest < 0.095 else f"{share:.0%}"


def short_number(value: float, digits: int = 4) -> str:
    """To that many significant digits, but with every digit before the point."""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"


def plural(count: Any, one: str, several: str = "") -> str:
    return f"{count:,} {one if count == 1 else several or one + 's'}"
