"""What a report withholds. It is made to be forwarded, so it names nothing that points to a person."""

import re
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import polars as pl

from densitas.io.labels import folded
from densitas.report.columns import ReportRows
from densitas.table.columns import Column, Labels
from densitas.table.identifiers import are_personal, personal_reason
from densitas.table.rules.kinds import OnlyIf, Rule
from densitas.table.schema import Schema

WITHHELD = "(withheld)"
_FEWEST_HOLDERS = 5  # rows, for one of many labels to be named
_FEW_LABELS = 12
_QUOTED = re.compile(r"(?<!\w)(?:'((?:[^'\\]|\\.)*)'|\"((?:[^\"\\]|\\.)*)\")")


@dataclass(frozen=True)
class _Discreet(Labels):
    """Labels that are coded as before, but of which some are never spelt."""

    withheld: frozenset[str] = frozenset()

    def spell(self, code: float) -> str:
        label = super().spell(code)
        return WITHHELD if label in self.withheld else label

    def describe(self) -> str:
        return f"{len(self.labels):,} labels" if self.withheld else super().describe()


@dataclass(frozen=True)
class Discretion:
    """By column, the labels to withhold: identifiers that are modelled, and rare ones among many, such as names."""

    labels: dict[str, frozenset[str]]

    @classmethod
    def of(cls, schema: Schema, rows: ReportRows, scale: float = 1.0) -> Discretion:
        """`rows` are the training rows, or draws of which each stands for `scale` of them."""
        labels = {}
        for j, column in schema.labels.items():
            known, names = rows.matrix[:, j] >= 0, [str(label) for label in column.labels]
            is_many = len(names) > _FEW_LABELS
            # Beside few labels, weights are a table of counts. Beside many, they may be one person's survey weight.
            weights = None if is_many else rows.weights[known]
            counts = scale * np.bincount(rows.matrix[known, j].astype(int), weights, len(names))
            is_open = column.kind != "ordinal" and (is_many or np.median(counts) < 2)
            spelt = pl.Series(column.name, names)
            is_withheld = (is_open & (counts < _FEWEST_HOLDERS)) | are_personal(spelt).to_numpy()
            labels[column.name] = frozenset(spelt if personal_reason(spelt) else spelt.filter(is_withheld))
        return cls(labels)

    def schema(self, schema: Schema) -> Schema:
        """The same sample space, in which those labels have no spelling and no note quotes them."""
        return replace(schema, columns=tuple(map(self._column, schema)), notes=tuple(map(self.text, schema.notes)))

    def _column(self, column: Column) -> Column:
        if not (isinstance(column, Labels) and self.labels.get(column.name)):
            return column
        own = {entry.name: getattr(column, entry.name) for entry in fields(column) if entry.init}
        return _Discreet(**own, withheld=self.labels[column.name])

    def rule(self, rule: Rule) -> str:
        """As it would be typed. Only "does not apply" names labels."""
        if isinstance(rule, OnlyIf) and (withheld := self.labels.get(rule.source)):
            rule = replace(rule, labels=tuple(WITHHELD if str(label) in withheld else label for label in rule.labels))
        return str(rule)

    def text(self, text: str) -> str:
        """A message without the quoted cells that are withheld, in any of their spellings."""

        def unless_withheld(quote: re.Match[str]) -> str:
            cell = quote[1] or quote[2] or ""
            is_withheld = folded(cell) in self._folded or are_personal(pl.Series([cell]))[0]
            return WITHHELD if is_withheld and cell not in self.labels else quote[0]

        return _QUOTED.sub(unless_withheld, text)

    @cached_property
    def _folded(self) -> frozenset[str]:
        return frozenset(folded(label) for labels in self.labels.values() for label in labels)
