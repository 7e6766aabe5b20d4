"""Group-bys of one column by another, on the data and on the model's draws: the strongest, and those that differ."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from densitas.core.groups import Groups
from densitas.numerics.arrays import Floats, Ints, some_rows
from densitas.report.columns import ReportRows
from densitas.report.privacy import WITHHELD
from densitas.table.columns import Column, Labels
from densitas.table.schema import Schema
from densitas.text_table import percent, short_number

DRAWS = 40_000
_MOST_COLUMNS, _MOST_ROWS = 60, 100_000
_MOST_LABELS, _MOST_GROUPS = 6, 20  # of one column, whose shares are averaged, and that are grouped by
_FEWEST_ROWS, _LEAST_SHARE = 20, 0.01  # of a group that is quoted
_SHOWN, _USES = 6, 2  # pairs, and how many of them one column may be in
_WEAKEST = 0.01  # the share of a variance that is worth a mention
_LABEL_DISCOUNT = 0.5  # "the mean in each group" reads more easily than "the share of a label in each range"


class _Outcome(NamedTuple):
    """A number, or whether a column holds `label`."""

    j: int
    label: int | None = None

    def of(self, matrix: Floats) -> Floats:
        values = matrix[:, self.j]
        return values if self.label is None else np.where(np.isnan(values), np.nan, values == self.label)

    def name(self, column: Column) -> str:
        return (
            f"mean {column.name}" if self.label is None else f"the share of {column.name} = {column.spell(self.label)}"
        )

    def spell(self, column: Column, mean: float) -> str:
        if self.label is not None:
            return percent(mean)
        return column.spell(mean) if getattr(column, "is_temporal", False) else short_number(mean, 3)


class _Table(NamedTuple):
    """For each group and outcome: the rows that they are worth, their mean and their variance."""

    rows: Floats
    means: Floats
    variances: Floats

    @classmethod
    def of(cls, outcomes: Floats, weights: Floats, codes: Ints, kept: Ints) -> _Table:
        members, is_known = (codes == kept[:, None]) * weights, ~np.isnan(outcomes)
        values, totals = np.nan_to_num(outcomes), np.maximum(members @ is_known, 1e-300)
        means = members @ values / totals
        rows = totals**2 / np.maximum(members**2 @ is_known, 1e-300) if (weights % 1).any() else totals
        return cls(rows, means, np.maximum(members @ values**2 / totals - means**2, 0))


@dataclass(frozen=True)
class _GroupBy:
    k: int
    names: list[str]
    data: _Table
    model: _Table


class Effects:
    """Without `rows`, the draws stand for `size` of them."""

    def __init__(self, schema: Schema, rows: ReportRows | None, draws: Floats, size: float, target: int | None) -> None:
        self._schema, self._has_data, self._target = schema, rows is not None, target
        columns = np.union1d(some_rows(len(schema), _MOST_COLUMNS), [] if target is None else [target]).astype(int)
        self._outcomes = [own for j in columns.tolist() for own in _outcomes(schema.columns[j], j, draws[:, j])]
        kept = some_rows(len(rows.matrix) if rows else len(draws), _MOST_ROWS)
        matrix, weights = (rows.matrix[kept], rows.weights[kept]) if rows else (draws, np.ones(len(draws)))
        matrix = schema.unsurprising(matrix)
        self._centres = np.array([0 if x.label is not None else schema.numbers[x.j].centre for x in self._outcomes])
        seen, drawn = (
            np.column_stack([x.of(side) for x in self._outcomes]) - self._centres for side in (matrix, draws)
        )
        self._groups = []
        for k in columns.tolist():
            codes, names = Groups.of(schema.columns[k], np.r_[draws[:, k], matrix[:, k]], None)
            chosen = np.argsort(-np.bincount(codes, minlength=len(names))[:-1], kind="stable")[:_MOST_GROUPS]
            spelt = [schema.columns[k].spell(x) if k in schema.labels else str(names[int(x)]) for x in chosen]
            data = _Table.of(seen, weights, codes[len(draws) :], chosen)
            data = data._replace(
                rows=data.rows * (1 if rows else size / len(draws)) * (np.array(spelt) != WITHHELD)[:, None]
            )
            model = _Table.of(drawn, np.ones(len(draws)), codes[: len(draws)], chosen)
            self._groups += [_GroupBy(k, spelt, data, model)] * bool(len(chosen))

    def strongest(self) -> list[str]:
        """In words. Pairs that a rule ties are left to the rule, and a mean date says little."""
        ruled = [{*map(self._schema.index, rule.names)} for rule in self._schema.rules]
        found = []
        for by in self._groups:
            explained, is_clear = self._explained(by.data)
            for m in np.flatnonzero(is_clear & (explained > _WEAKEST)).tolist():
                j, label = self._outcomes[m]
                is_trivial = j == by.k or self._schema.columns[j].kind == "date" or any({j, by.k} <= x for x in ruled)
                if not is_trivial and by.k != self._target:
                    found.append(
                        (explained[m] * (1 if label is None else _LABEL_DISCOUNT) + (j == self._target), by, m)
                    )
        return [self._in_words(by, m) for by, m, *_ in self._varied(found)]

    def _explained(self, table: _Table) -> tuple[Floats, np.ndarray]:
        """The share of each outcome's variance that lies between the groups, and whether that is beyond chance."""
        rows = table.rows * _is_quoted(table)
        shares, groups = rows / np.maximum(rows.sum(0), 1e-300), np.count_nonzero(rows, 0)
        between = (shares * (table.means - (shares * table.means).sum(0)) ** 2).sum(0)
        explained = between / np.maximum(between + (shares * table.variances).sum(0), 1e-300)
        chance = 2 * groups + 3 * math.log(20 * len(self._groups) * len(self._outcomes))  # a chi-square tail bound
        return explained, (groups > 1) & (rows.sum(0) * explained > chance)

    def _in_words(self, by: _GroupBy, m: int) -> str:
        outcome, quoted = self._outcomes[m], np.flatnonzero(_is_quoted(by.data)[:, m])
        low, high = quoted[np.argsort(by.data.means[quoted, m])[[0, -1]]]
        name, driver = outcome.name(self._schema.columns[outcome.j]), self._schema.names[by.k]
        lowest, highest = (self._spell(m, by.data.means[g, m]) for g in (low, high))
        words = f"{name[0].upper()}{name[1:]} is {highest} where {driver} is {by.names[high]}, "
        words += f"and {lowest} where it is {by.names[low]}."
        modelled = " and ".join(self._spell(m, by.model.means[g, m]) for g in (high, low))
        return words + f" The model says {modelled}." * self._has_data

    def worst(self) -> list[dict[str, Any]]:
        """The groups in which the model's mean is farthest from the data's, in standard errors."""
        found, tests = [], sum(int(_is_quoted(by.data).sum()) for by in self._groups)
        for by in self._groups if self._has_data else ():
            variances = np.maximum(by.data.variances, by.model.variances)
            errors = np.sqrt(variances * (1 / np.maximum(by.data.rows, 1) + 1 / np.maximum(by.model.rows, 1)))
            distances = np.abs(by.model.means - by.data.means) / np.maximum(errors, 1e-300)
            distances *= _is_quoted(by.data) & (by.model.rows >= _FEWEST_ROWS) & (errors > 1e-12)
            for m, g in enumerate(distances.argmax(0).tolist()):
                if self._outcomes[m].j != by.k and distances[g, m] > 0:
                    found.append((distances[g, m], by, m, g, distances[g, m] > -ndtri(0.025 / tests)))
        return [
            {
                "figure": self._outcomes[m].name(self._schema.columns[self._outcomes[m].j]).removeprefix("the "),
                "where": f"{self._schema.names[by.k]} is {by.names[g]}",
                "rows": round(by.data.rows[g, m]),
                "data": self._spell(m, by.data.means[g, m]),
                "model": self._spell(m, by.model.means[g, m]),
                "difference": "beyond chance" if is_clear else "within chance",
            }
            for by, m, g, is_clear in self._varied(found)
        ]

    def _varied(self, found: list[Any]) -> list[Any]:
        """The leading (rank, group-by, outcome, ...), with no pair twice and no column but the target too often."""
        chosen: dict[frozenset[int], Any] = {}
        for _, by, m, *rest in sorted(found, key=lambda item: -item[0]):
            pair, uses = frozenset((by.k, self._outcomes[m].j)), Counter(j for own in chosen for j in own)
            if len(chosen) < _SHOWN and pair not in chosen and all(uses[j] < _USES for j in pair - {self._target}):
                chosen[pair] = by, m, *rest
        return list(chosen.values())

    def _spell(self, m: int, mean: float) -> str:
        return self._outcomes[m].spell(self._schema.columns[self._outcomes[m].j], mean + self._centres[m])


def _is_quoted(table: _Table) -> np.ndarray:
    return np.asarray(table.rows >= np.maximum(_FEWEST_ROWS, _LEAST_SHARE * table.rows.sum(0)))


def _outcomes(column: Column, j: int, draws: Floats) -> list[_Outcome]:
    if not isinstance(column, Labels):
        return [_Outcome(j)]
    counts = np.bincount(draws[draws >= 0].astype(int), minlength=len(column.labels))
    common = np.argsort(-counts, kind="stable")[:_MOST_LABELS].tolist()
    return [_Outcome(j, code) for code in common[len(common) == 2 :] if column.spell(code) != WITHHELD]
