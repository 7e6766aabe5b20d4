"""What is wrong with a table as text. It is blanked, so that the rest can be read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from densitas.checks.findings import CERTAIN, MISSPELT, TEXT, WILD, Findings
from densitas.checks.spelling import Vocabulary
from densitas.io.cells import CellError, missing_as_null
from densitas.io.frames import Table
from densitas.io.limited import without_signs
from densitas.io.text import are_numbers
from densitas.numerics.arrays import Ints

_MANY_NUMBERS, _NEARLY_ALL = 12, 0.9  # with fewer different numbers, words may be labels beside them, as "3+" is
_REPEATED, _MOSTLY = 4, 0.75  # rows, and a share of them


def blanked(table: Table, name: str, rows: Ints) -> Table:
    source = np.arange(len(table), dtype=float)
    source[rows] = np.nan
    cells = table.frame[name].gather(pl.Series(source, nan_to_null=True).cast(pl.UInt32))
    return replace(table, frame=table.frame.with_columns(cells))


def readable[Result](table: Table, read: Callable[[Table], Result]) -> tuple[Result, Table, list[Findings]]:
    """What `read` gives once the cells that it refuses are blanked, with that table and those cells."""
    found = []
    for cells in table.frame:
        if cells.dtype.is_float() and len(rows := np.flatnonzero(np.isinf(cells.to_numpy()))):
            found.append(Findings(cells.name, rows, WILD, "a wild value: it is infinite"))
            table = blanked(table, cells.name, rows)
    while True:
        try:
            return read(table), table, found
        except CellError as error:
            name, rows = _own_name(table, error.args[0]), np.array(error.args[1]) - table.first_row
            if name is None or table.frame[name].gather(rows).null_count() == len(rows):
                raise
            is_date = "date" in error.args[2].partition(" is not ")[2][:10]
            found.append(Findings(name, rows, TEXT, f"text among {'dates' if is_date else 'numbers'}"))
            table = blanked(table, name, rows)


def _own_name(table: Table, name: str) -> str | None:
    """A model matches names whatever their case and spaces."""

    def key(text: str) -> str:
        return "".join(text.casefold().replace("_", " ").split())

    return name if name in table.frame else next((own for own in table.frame.columns if key(own) == key(name)), None)


@dataclass(frozen=True, eq=False)
class Spellings:
    """What a table's own text shows.

    Attributes
    ----------
    numbers, quantities
        The columns of plain numbers, and those of numbers with a unit, such as "12 kg".
    vocabularies, genuine
        For each other column: its labels, and the rare ones that are no slips although they look it.
    """

    numbers: frozenset[str]
    quantities: frozenset[str]
    vocabularies: dict[str, Vocabulary]
    genuine: dict[str, set[str]]

    @classmethod
    def of(cls, table: Table) -> Spellings:
        numbers, quantities, vocabularies, genuine = set(), set(), {}, {}
        for cells in _text_of(table):
            name, values = cells.name, missing_as_null(cells, []).drop_nulls()
            is_number = are_numbers(without_signs(values))
            is_varied = values.filter(is_number).n_unique() > _MANY_NUMBERS
            if len(values) and is_number.sum() >= (0.5 if is_varied else _NEARLY_ALL) * len(values):
                numbers |= {name} if is_varied else set()
                continue
            counts = dict(cells.drop_nulls().alias("").value_counts().iter_rows())
            vocabularies[name] = vocabulary = Vocabulary(counts)
            quantities |= {name} if vocabulary.is_of_quantities else set()
            repeated = (x for x, rows in counts.items() if rows >= _REPEATED and vocabulary.meant(x))
            genuine[name] = {label for label in repeated if _goes_with_another(table, cells, label)}
        return cls(frozenset(numbers), frozenset(quantities), vocabularies, genuine)

    def cleaned(self, table: Table) -> tuple[Table, list[Findings]]:
        found = []
        for cells in _text_of(table):
            name, values, own = cells.name, missing_as_null(cells, []), []
            if name in self.numbers:
                own.append(Findings(name, _where(~are_numbers(without_signs(values))), TEXT, "text among numbers"))
            elif vocabulary := self.vocabularies.get(name):
                labels = set(cells.drop_nulls().unique()) - self.genuine[name]
                meant = {label: right for label in labels if (right := vocabulary.meant(label))}
                rows = _where(is_misspelt := cells.is_in(list(meant)))
                expected = [meant[label] for label in cells.gather(rows)]
                own.append(Findings(name, rows, MISSPELT, "a misspelt label", CERTAIN, expected))
                if name in self.quantities:
                    rows = _where(~values.str.contains(r"\d") & ~is_misspelt)
                    own.append(Findings(name, rows, TEXT, "text among numbers", CERTAIN, ["a number"] * len(rows)))
            for wrong in (wrong for wrong in own if len(wrong.rows)):
                table = blanked(table, name, wrong.rows)
                found.append(wrong)
        return table, found


def _where(flags: pl.Series) -> Ints:
    return np.flatnonzero(flags.fill_null(False).to_numpy())


def _goes_with_another(table: Table, cells: pl.Series, label: str) -> bool:
    """Slips fall on any rows. A real label's rows tend to be the very rows that hold some value of another column."""
    rows = _where(cells == label)
    for other in (other for other in table.frame if other.name != cells.name and not other.dtype.is_nested()):
        for value, count in other.gather(rows).drop_nulls().alias("").value_counts(sort=True).head(1).iter_rows():
            if count >= _MOSTLY * len(rows) and count >= _MOSTLY * (other == value).sum():
                return True
    return False


def _text_of(table: Table) -> Iterator[pl.Series]:
    return (cells.cast(pl.String) for cells in table.frame if cells.dtype in (pl.String, pl.Categorical))
