"""One column's law in each of some rows, given the rest of its row. Every one-column query rests on this."""

from collections.abc import Callable

import numpy as np

from densitas.core.law import Law, Profile, is_rough
from densitas.errors import DensitasError
from densitas.numerics.arrays import Floats, Ints, log_sum, quiet_log
from densitas.numerics.roots import rising_roots
from densitas.table.columns import Column, Labels, Number
from densitas.table.evidence import Evidence
from densitas.table.schema import Schema

_LARGEST_LOGIT = 760.0  # past it, a probability underflows
_ROUNDING = 1e-10
_FINE_SCORE, _ROUGH_SCORE = 1e-11, 1e-3  # the error of a quantile, as a normal score


class NumberGiven:
    def __init__(self, profile: Profile, column: Number, rows: int) -> None:
        self.column, self.rows, self._profile = column, np.arange(rows), profile
        self.log_total = profile(self.rows, np.full(rows, -np.inf), np.full(rows, np.inf))

    def log_between(self, rows: Ints, lower: Floats, upper: Floats) -> Floats:
        """The log-probability of closed intervals of the underlying axis, or the log-density where they are points."""
        return self._profile(rows, lower, upper) - self.log_total[rows]

    def log_at(self, rows: Ints, values: Floats) -> Floats:
        """The log-probability of each value's cell or point mass, or else its log-density."""
        return self.log_between(rows, values - self.column.resolution / 2, values + self.column.resolution / 2)

    def log_tail(self, rows: Ints, values: Floats, above: bool | np.ndarray) -> Floats:
        """log P(X > value) where `above`, and otherwise log P(X <= value)."""
        edges = self.column.floor(values) + self.column.resolution / 2
        return self._log_past(rows, np.clip(edges, -1e300, 1e300), above)

    def _log_past(self, rows: Ints, edges: Floats, above: bool | np.ndarray) -> Floats:
        lower, upper = np.where(above, np.nextafter(edges, np.inf), -np.inf), np.where(above, np.inf, edges)
        return np.minimum(self.log_between(rows, lower, upper), 0.0)

    def quantile(self, rows: Ints, shares: Floats) -> Floats:
        """The least valid value with at least the given share of the probability at or below it."""
        column, step = self.column, self.column.resolution
        found = np.select([shares == 0, shares == 1], column.bounds, np.nan)
        for mass in column.point_masses:  # a root finder would crawl towards each jump
            at = np.full(len(rows), mass)
            before = at - step if step else np.nextafter(at, -np.inf)
            found[self._reaches(rows, at, shares) & ~self._reaches(rows, before, shares) & np.isnan(found)] = mass
        left = np.isnan(found)
        if left.any():
            rows, shares = rows[left], shares[left]
            values = column.nearest(self._solve(rows, shares))
            if step:
                below = self._reaches(rows, values - step, shares)
                values = column.nearest(values + step * np.where(below, -1, ~self._reaches(rows, values, shares)))
            found[left] = np.clip(values, *column.bounds)
        return found

    def typical(self) -> Floats:
        return self.quantile(self.rows, np.full(len(self.rows), 0.5))

    def probabilities(self, values: Floats) -> Floats:
        """Each row's probability of each of the rounded `values`."""
        log_probs = self.log_at(self.rows.repeat(len(values)), np.tile(values, len(self.rows)))
        return np.exp(log_probs).reshape(len(self.rows), -1)

    def _reaches(self, rows: Ints, values: Floats, shares: Floats) -> np.ndarray:
        above = shares > 0.5
        excess = self.log_tail(rows, values, above) - np.log(np.clip(np.where(above, 1 - shares, shares), 1e-320, 1))
        return np.where(above, excess <= _ROUNDING, excess >= -_ROUNDING)

    def _solve(self, rows: Ints, shares: Floats) -> Floats:
        """Find roots in the nearer tail, which keeps its digits, and on a scale on which they are near linear."""
        above = shares > 0.5
        sides = np.where(above, -1.0, 1.0)
        targets = sides * _normal_score(np.log(np.where(above, 1 - shares, shares)))

        def excess(which: Ints, x: Floats) -> Floats:
            return sides[which] * _normal_score(self._log_past(rows[which], x, above[which])) - targets[which]

        centre, spread = self.column.centre, self.column.spread
        near = max(self.column.resolution / 3, 1e-300)
        is_loose = is_rough() and self.column.kind != "date"  # a little probability may span a whole weekend
        return rising_roots(excess, centre + spread * targets, spread, near, _ROUGH_SCORE if is_loose else _FINE_SCORE)


def _normal_score(log_shares: Floats) -> Floats:
    """A rising function that is within 10% of the normal quantile, for a fraction of its work."""
    logits = np.clip(log_shares - quiet_log(-np.expm1(log_shares)), -_LARGEST_LOGIT, _LARGEST_LOGIT)
    return logits / np.sqrt(2.5 + 0.47 * np.abs(logits))


class LabelGiven:
    def __init__(self, joint: Floats, column: Labels) -> None:
        """From the (row, label) log-probabilities, up to a constant in each row."""
        self.column, self.rows, self.log_total = column, np.arange(len(joint)), log_sum(joint, axis=1)
        self.log_probs = joint - np.where(np.isfinite(self.log_total), self.log_total, 0)[:, None]

    @classmethod
    def of(cls, profile: Profile, column: Labels, rows: int) -> LabelGiven:
        codes = np.tile(np.arange(len(column.labels), dtype=float), rows)
        return cls(profile(np.arange(rows).repeat(len(column.labels)), codes, codes).reshape(rows, -1), column)

    @property
    def order(self) -> Ints:
        """The codes from the lowest label to the highest."""
        if self.column.is_numeric:
            return np.argsort(np.array(self.column.labels))
        if self.column.kind != "ordinal":
            raise DensitasError(f"The labels of {self.column.name!r} have no order. Ask for probabilities instead.")
        return np.arange(len(self.column.labels))

    def quantile(self, rows: Ints, shares: Floats) -> Floats:
        cumulative = np.exp(self.log_probs[:, self.order]).cumsum(1)[rows]
        return self.order[(cumulative[:, :-1] < shares[:, None] - _ROUNDING).sum(1)].astype(float)

    def typical(self) -> Floats:
        """The median of ordered labels, and the mode of others."""
        if self.column.kind == "ordinal":
            return self.quantile(self.rows, np.full(len(self.rows), 0.5))
        is_pool = np.arange(len(self.column.labels)) == self.column.unknown
        return (self.log_probs + self.column.log_part * is_pool).argmax(1).astype(float)

    def probabilities(self, codes: Floats) -> Floats:
        return np.exp(self.log_probs[:, codes.astype(int)])

    def log_share(self, members: np.ndarray) -> Floats:
        """The log-probability of a set of labels in each row."""
        return np.minimum(log_sum(self.log_probs + quiet_log(members * 1.0), axis=1), 0.0)


type Given = NumberGiven | LabelGiven
type Question = Callable[[Given, Floats], Floats]
"""Maps a column's law in some rows, and its values there, to an answer for each row."""


def given_rest(law: Law, schema: Schema, index: int, evidence: Evidence) -> Given:
    return given_by(law.profile(evidence, index), schema.columns[index], len(evidence))


def given_by(profile: Profile, column: Column, rows: int) -> Given:
    return NumberGiven(profile, column, rows) if isinstance(column, Number) else LabelGiven.of(profile, column, rows)


def central_interval(given: Given, level: float) -> Floats:
    """Each row's two ends. A rounded end is left out if most of its cell is, so coverage stays near the level."""
    rows, tail = given.rows.repeat(2), (1 - level) / 2
    ends = given.quantile(rows, np.tile([tail, 1 - tail], len(given.rows)))
    if isinstance(given, NumberGiven) and (step := given.column.resolution):
        above = np.arange(len(rows)) % 2 == 1
        beyond = np.exp(given.log_tail(rows, np.where(above, ends, ends - step), above))
        within = np.exp(given.log_at(rows, ends))
        is_mostly_out = (beyond + within / 2 < tail) & (beyond + within < 0.5)  # the median always stays
        ends = given.column.nearest(ends + step * np.where(above, -1, 1) * is_mostly_out)
    return ends.reshape(-1, 2)


def check_possible(log_probs: Floats, rows: Ints) -> None:
    if (impossible := np.isneginf(log_probs)).any():
        raise DensitasError(
            f"Row {rows[impossible.argmax()] + 1} is impossible under this model, so nothing follows from it. "
            "Correct the row, or leave its doubtful cells empty."
        )
