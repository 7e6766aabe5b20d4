"""Tables laid out as plain text."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

Records: TypeAlias = Sequence[Mapping[str, Any]]
Columns: TypeAlias = Mapping[str, Sequence[Any]]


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
