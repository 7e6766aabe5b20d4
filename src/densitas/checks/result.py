"""What a check found."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from densitas import display
from densitas.checks.drift import Drift
from densitas.io.frames import to_library
from densitas.text_table import plural, text_table

_SHOWN = 10
_DRIFT = pl.Schema(
    zip(Drift._fields, (pl.String(), pl.Float64(), pl.Float64(), pl.Boolean(), pl.String()), strict=True)
)


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """The wrong values of a table, and how it differs from a model's training rows.

    Attributes
    ----------
    passed : bool
        Whether nothing has drifted, and no kind of wrong value is commoner than in a sound table.
    drifted : bool
        Whether any column or pair has drifted.
    cells : frame
        The wrong values, the most surprising first: `row` (from 0), `column`, `value`, `expected`, `reason` and
        `surprise`.
    drift : frame
        Each column, and each pair that has drifted: `column`, `size`, `p_value`, `drifted` and `what_changed`. It is
        empty for a table that was checked against itself.
    rows : int
        How many rows were checked.
    counts : dict
        The number of wrong values of each kind.
    """

    _cells: pl.DataFrame
    _drifts: tuple[Drift, ...]
    rows: int
    counts: Mapping[str, int]
    _failing: Collection[str]
    _has_model: bool
    notes: tuple[str, ...]
    _library: str

    @property
    def drifted(self) -> bool:
        return any(own.drifted for own in self._drifts)

    @property
    def passed(self) -> bool:
        return not (self.drifted or self._failing)

    @cached_property
    def cells(self) -> Any:
        return to_library(self._cells.drop("kind"), self._library)

    @cached_property
    def drift(self) -> Any:
        return to_library(pl.DataFrame(self._drifts, _DRIFT, orient="row"), self._library)

    @property
    def verdict(self) -> str:
        """In a sentence."""
        wrong, drifted = sum(self.counts.values()), sum(own.drifted for own in self._drifts)
        values = plural(wrong, "value") + (" looks" if wrong == 1 else " look") + " wrong"
        faults = [f"{plural(drifted, 'column or pair', 'columns or pairs')} drifted"] * bool(drifted)
        faults += [values] * bool(wrong)
        if not self.passed:
            return f"Failed: {', and '.join(faults)}, in {plural(self.rows, 'row')}."
        sound = f"{values}, no more than a sound table may hold" if wrong else "no value looks wrong"
        return f"Passed: {'nothing drifted, and ' * self._has_model}{sound}, in {plural(self.rows, 'row')}."

    def summary(self, cells: int | None = 1000) -> dict[str, Any]:
        """Everything as plain values, with the most surprising `cells`, or with all if that is None."""
        return {
            "passed": self.passed,
            "drifted": self.drifted,
            "verdict": self.verdict,
            "rows": self.rows,
            "has_model": self._has_model,
            "counts": [{"kind": x, "values": count, "fails": x in self._failing} for x, count in self.counts.items()],
            "columns": dict(
                self._cells["column"].value_counts().sort("count", "column", descending=[True, False]).rows()
            ),
            "drift": [own._asdict() for own in self._drifts],
            "cells": self._cells.drop("kind").slice(0, cells).to_dicts(),
            "notes": list(self.notes),
        }

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write a self-contained HTML page that leads with the verdict."""
        display.write_page("check", self, path)

    def _parts(self) -> list[Any]:
        drifted = [{"drifted": x.column, "what changed": x.what_changed} for x in self._drifts if x.drifted][:_SHOWN]
        kinds = ", ".join(f"{kind}: {count:,}" for kind, count in self.counts.items())
        cells = self._cells.drop("kind", "surprise").head(_SHOWN).to_dicts()
        more = f"These are the {_SHOWN} most surprising. " * (len(self._cells) > _SHOWN) + "Rows count from 0."
        return [part for part in (self.verdict, drifted, kinds, cells, cells and more, *self.notes) if part]

    def _repr_html_(self) -> str:
        return display.html(*self._parts())

    def __repr__(self) -> str:
        return "\n\n".join(part if isinstance(part, str) else text_table(part) for part in self._parts())
