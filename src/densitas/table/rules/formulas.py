"""Finding sums and products. A product is a sum of logarithms, so one search serves both."""

from collections.abc import Collection
from itertools import islice
from typing import Any

import numpy as np

from densitas.numerics.arrays import Bools, Floats
from densitas.numerics.clock import out_of_time
from densitas.table.rules.chance import variety
from densitas.table.rules.formula_evidence import is_convincing
from densitas.table.rules.graph import Derivations
from densitas.table.rules.kinds import Formula, Linear, Power
from densitas.table.rules.regression import least_squares, robust_relation, short_slopes, shortest
from densitas.table.rules.rounding import DIGITS, half_cell, with_tolerance
from densitas.table.rules.rows import RuleRows
from densitas.table.rules.supports import Supports

_FITTED_ROWS = 2000
_FEWEST_ROWS = 12
_MANY_COLUMNS = 100  # with fewer, the search is too short to give up for a time limit
_MOST_FAILURES = 8  # among the long sums
_MOST_CHOICES = 4  # of the column to derive, tried in full
_HIGHEST_POWER = 4
_POWER_ERROR = 0.08
_NEARLY_ONE = 0.03
_FEW_ROWS = 3  # that a plainer formula may break beyond another
_HEAPED = 3.0  # times the chance that two rows share a value
_OFTEN = 0.15  # more of a column's values lacking a source, which is worth deriving another column for


def add_formulas(rows: RuleRows, derived: Derivations, spared: Collection[str]) -> None:
    for is_product in (False, True) if len(rows.quantities) > 1 else ():
        _FormulaSearch(rows, derived, spared, is_product).run()


class _FormulaSearch:
    def __init__(self, rows: RuleRows, derived: Derivations, spared: Collection[str], is_product: bool) -> None:
        self.rows, self.derived, self.spared, self.is_product = rows, derived, spared, is_product
        self.columns = [rows.schema.columns[j] for j in rows.quantities]
        self.halves = np.array([half_cell(column) for column in self.columns])
        self.places = {column.name: i for i, column in enumerate(self.columns)}
        self.tried: set[frozenset[int]] = set()
        self.waiting: list[list[int]] = []
        self.takes_near = False

    def run(self) -> None:
        sample, halves = self.rows.sampled_numbers, self.halves
        usable = np.ones(len(self.columns), bool)
        if self.is_product:
            usable = np.array([column.kind != "date" for column in self.columns])
            usable &= self.rows.sizes[self.rows.quantities] > 2
            halves, sample = halves / np.maximum(np.nanmean(np.abs(sample), 0), 1e-300), _logs(sample)
        supports = Supports(sample, halves)
        self._add_short(supports, np.flatnonzero(usable).tolist(), usable)
        # Near-rules wait, lest they take a column that has an exact rule.
        self.takes_near, self.tried = True, self.tried - {frozenset(members) for members in self.waiting}
        self._add_short(supports, [members[0] for members in self.waiting], usable)
        while not self.is_product:
            free = np.array([column.name not in self.derived.rules for column in self.columns])
            fresh = (members for members in supports.joint(free) if frozenset(members) not in self.tried)
            if not any(map(self._adopt, islice(fresh, _MOST_FAILURES))):
                break

    def _add_short(self, supports: Supports, targets: list[int], usable: Bools) -> None:
        for target in targets:
            if len(self.columns) > _MANY_COLUMNS and out_of_time():
                return
            while (name := self.columns[target].name) not in self.derived.rules:
                # What follows from the target could only give back a formula that is known.
                allowed = usable.copy()
                allowed[[self.places[x] for x in self.derived.following(name) if x in self.places]] = False
                if not (terms := supports.greedy(target, allowed)) or not self._adopt([target, *terms]):
                    break

    def _adopt(self, members: list[int]) -> bool:
        if frozenset(members) in self.tried:
            return False
        self.tried.add(frozenset(members))
        if (rule := self._fitted(members)) is None:
            return False
        while rule.broken and (fuller := self._with_rare_term(rule, members[0])):
            rule = fuller
        if rule.broken and not self.takes_near:
            self.waiting.append(members)
            return False
        self.derived.add(rule)
        return True

    def _with_rare_term(self, rule: Formula, target: int) -> Formula | None:
        """A term that is nearly always zero, such as a late fee, looks like slips until it is added."""
        sample, members = self.rows.sampled_numbers, [self.places[name] for name in rule.names]
        checked, is_broken = (x[self.rows.sample] for x in rule.verdicts(self.rows.schema, self.rows.matrix))
        if self.is_product or not is_broken.any():
            return None
        is_set = np.abs(sample) > 0
        likeness = is_set[is_broken].sum(0) * (is_set[is_broken].sum(0) > 3 * is_set[checked & ~is_broken].sum(0))
        likeness[[self.places[x] for x in self.derived.following(self.columns[target].name) if x in self.places]] = 0
        likeness[members] = 0
        fuller = self._fitted([*members, int(likeness.argmax())]) if likeness.any() else None
        return fuller if fuller and fuller.broken < rule.broken else None

    def _fitted(self, members: list[int]) -> Formula | None:
        """The formula among these quantities, if one holds, written for the best of them to derive."""
        values = self._complete(members)
        if len(values) < _FEWEST_ROWS + len(members):
            return None
        precision = np.ones(len(values))
        if self.is_product:
            precision = 1 / np.square(self.halves[members] / np.abs(values) + DIGITS).sum(1)
            precision = np.minimum(precision, 10 * np.median(precision))
        relation = robust_relation(_logs(values) if self.is_product else values, precision)
        if relation is None:
            return None
        kept = sorted([0, *relation.terms], key=members.__getitem__)
        slopes = np.zeros(len(members))
        slopes[0], slopes[relation.terms] = -1, relation.slopes
        members, slopes, values = [members[i] for i in kept], slopes[kept], values[relation.rows][:, kept]
        for own in self._choices(members, slopes, values)[:_MOST_CHOICES]:
            forms = self._forms(members, own, slopes, values, precision[relation.rows])
            rules = [with_tolerance(rule, self.rows.schema, self.rows.matrix) for rule in dict.fromkeys(forms)]
            for rule in sorted(rules, key=lambda rule: (rule.broken // _FEW_ROWS, rule.tolerance > 0)):
                if is_convincing(rule, self.rows):
                    return rule
        return None

    def _complete(self, members: list[int]) -> Floats:
        """Some random rows that have all of these, from the whole table if the sample has few."""
        values = self.rows.sampled_numbers[:, members]
        for is_whole in (False, True):
            if is_whole:
                values = np.column_stack([self.rows.numbers(self.rows.quantities[i]) for i in members])
                values = values[np.random.default_rng(0).permutation(len(values))]
            values = values[(np.abs(values) > (0 if self.is_product else -1)).all(1)]
            if len(values) >= _FITTED_ROWS // 4 or len(self.rows.sample) == len(self.rows.matrix):
                break
        return values[:_FITTED_ROWS]

    def _choices(self, members: list[int], slopes: Floats, values: Floats) -> list[int]:
        """The members that could be derived, best first. None if rounding cannot explain the residual."""
        if self.is_product and np.abs(np.rint(2 * slopes) / 2 - slopes).max() <= _POWER_ERROR:
            slopes = np.rint(2 * slopes) / 2
        terms = (_logs(values) if self.is_product else values) * slopes
        errors = np.abs(terms.sum(1) - np.median(terms.sum(1)))
        halves = self.halves[members] + DIGITS * np.abs(values).mean(0) * (self.halves[members] == 0)
        cells = np.abs(slopes) * halves / (np.abs(values) if self.is_product else np.ones_like(values))
        if np.mean(errors > 1.5 * cells.sum(1)) > 0.1:
            return []
        places, names = [self.rows.quantities[i] for i in members], [self.columns[i].name for i in members]
        lacking = [self.rows.lacking(j, places) for j in places]
        blur = 1.05 + 4 / len(values) ** 0.5  # the slopes and the constant are only estimates
        shared = [1 - variety(np.unique(column, return_counts=True)[1]) for column in values.T]

        def preference(own: int) -> tuple[Any, ...]:
            is_exact = np.mean(errors > blur * cells[:, own] + 1e-9 * terms[:, own].std()) < 0.005
            is_total = len(members) > 2 and (slopes * slopes[own] > 0).sum() == 1
            # Values that recur far more than the others', and not through rounding, were chosen and not worked out.
            is_heaped = shared[own] > _HEAPED * min(shared) and np.median(errors) <= 0.02 * np.median(cells[:, own])
            cell = float(f"{np.median(cells[:, own]):.2g}")
            return (
                names[own] in self.spared,
                not is_exact,
                is_heaped,
                lacking[own] > min(lacking) + _OFTEN,
                not is_total or (self.is_product and not is_exact),
                bool(getattr(self.columns[members[own]], "point_masses", ())),
                # A fine grid has values that no coarse source gives. With no exact choice, the coarsest hides most.
                cell * bool(self.halves[members[own]]) if is_exact else -cell,
                -float(f"{terms[:, own].std():.2g}"),  # the widest is least often pushed out of its range
                -own,
            )

        free = [i for i, name in enumerate(names) if self.derived.admits(name, names[:i] + names[i + 1 :])]
        return sorted(free, key=preference)

    def _forms(self, members: list[int], own: int, slopes: Floats, values: Floats, precision: Floats) -> list[Formula]:
        """Ways to write the formula for one member, plainest first."""
        factors = -slopes / slopes[own]
        others = sorted((i for i in range(len(members)) if i != own), key=lambda i: factors[i] < 0)
        column, sources = self.columns[members[own]].name, tuple(self.columns[members[i]].name for i in others)
        if not self.is_product:
            *short, constant = short_slopes(np.column_stack([values[:, others], np.ones(len(values))]), values[:, own])
            forms: list[Formula] = [Linear(column, sources, tuple(short), constant)] if all(short) else []
            # Truncation and uneven rounding bias a fit by more than its standard errors.
            if np.abs(np.abs(short) - 1).max() < _NEARLY_ONE:
                rest = values[:, own] - values[:, others] @ np.sign(short)
                constant = shortest(float(np.median(rest)), float(rest.std()) / 4 + 1e-12 * abs(float(rest.mean())))
                if len(others) == 1 and 0 < (room := self.halves[members[own]] - np.ptp(rest) / 2) < np.ptp(rest):
                    constant = shortest(float(rest.min() + rest.max()) / 2, room / 4)  # so that no row is a tie
                forms.insert(0, Linear(column, sources, tuple(np.sign(short).tolist()), constant))
            return forms
        powers = np.rint(2 * factors[others]) / 2
        is_simple = powers.all() and np.abs(powers).max() <= _HIGHEST_POWER and powers.tolist() != [1]
        if not is_simple or np.abs(powers - factors[others]).max() > _POWER_ERROR:
            return []
        with np.errstate(all="ignore"):
            ratios = values[:, own] / np.prod(values[:, others] ** powers, axis=1)
        if not np.isfinite(ratios).all():
            return []
        estimate, error = least_squares(np.ones((len(ratios), 1)), ratios, precision)
        constant = shortest(float(estimate[0]), float(error[0]))
        return [Power(column, sources, tuple(powers.tolist()), constant)] if constant else []


def _logs(values: Floats) -> Floats:
    return np.log(np.where(values == 0, np.nan, np.abs(values)))
