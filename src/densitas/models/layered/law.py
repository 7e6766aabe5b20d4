"""The layered law. Each row is integrated in the cheapest way that its evidence allows."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from densitas.core.dice import Dice
from densitas.core.law import Law, Profile, is_rough
from densitas.core.tables import Tables, Wanted
from densitas.core.validation import Sizes, require, sizes_of
from densitas.models.explained.regression import LabelRegression, Missingness
from densitas.models.layered.draws import Draws, Effort, enough_draws
from densitas.models.layered.layers import Known, Layers, is_given, needed, pending, settled_logs
from densitas.models.layered.line import Line, can_scan
from densitas.models.layered.narrowing import narrowed
from densitas.models.layered.pool import MOST_POOLED, Pool
from densitas.models.layered.regrouping import Regrouping
from densitas.models.layered.sampling import draws_for_each, draws_for_one
from densitas.models.layered.tabulation import Tabulation
from densitas.models.layered.throwing import Thrower
from densitas.numerics.arrays import Bools, Floats, Ints, quiet_log
from densitas.numerics.threads import chunks, parallel_map, serial_blas
from densitas.table.columns import Labels
from densitas.table.evidence import Evidence

_EVENT = Effort(2048, 2**19, 0.006)
_ROW = Effort(64, 16_384, 0.015)
_ROUGH = Effort(8, 256, 0.2)
# A cumulative probability errs by at most half as much as a mean weight.
_ROW_PROFILE, _ROUGH_PROFILE = Effort(512, 4096, 0.02), Effort(64, 512, 0.12)
_EVENT_PROFILE = Effort(2**15, 2**19, 0.01)
_CHUNK_ROWS = 1024
_MOST_SHARED = 2048  # draws for one row that are picked among one set of proposals
_FEW_LABELS = 3  # with so few, or with up to `_SOME_LABELS` where it matters more, each is integrated on its own
_SOME_LABELS = 24


@dataclass(frozen=True, eq=False)
class Layered(Law):
    """The product of `layers`, over its total exp(`log_total`). Common events are counted among `pooled` draws."""

    layers: Layers
    log_total: float
    pooled: int

    @cached_property
    def pool(self) -> Pool:
        return Pool.of(self.layers, self.pooled)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "pool"}

    @property
    def is_estimated(self) -> bool:
        return any(not isinstance(law, Missingness) for law in self.layers.factors)

    def log_prob(self, evidence: Evidence) -> Floats:
        def of(rows: slice) -> Floats:
            return self._log_prob(Known.of(self.layers, evidence.take(rows)))

        with serial_blas:
            return np.concatenate([np.empty(0), *parallel_map(of, chunks(len(evidence), _CHUNK_ROWS))])

    def _log_prob(self, given: Known) -> Floats:
        layers, known = self.layers, given.with_implied(self.layers)
        waiting, found = pending(layers, known.rows(layers), known.evidence), np.full(len(known), np.nan)
        found[~np.any([is_given(known.evidence, j) for j in range(len(layers.schema))], axis=0)] = 0.0
        is_root = needed(layers, known.rows(layers), waiting)
        is_root[:, [law.column for law in layers.explained if law.is_determined]] = False
        is_root &= ((is_root.sum(1) == 1) & np.isnan(found) & (not is_rough()))[:, None]
        for j in (j for j in np.flatnonzero(is_root.any(0)).tolist() if can_scan(layers, j)):
            part = known.take(rows := np.flatnonzero(is_root[:, j]))
            line = Line.through(layers, part, j)
            found[rows] = np.where(line.left_out.any(0), np.nan, line.log_total(part.evidence) - self.log_total)
        for row, members in self._pooled(known, np.isnan(found) & waiting.any(0)):
            found[row] = math.log(self.pool.weights[members].sum() / self.pool.weights.sum())
        if len(rows := np.flatnonzero(np.isnan(found))):
            known = narrowed(layers, given.take(rows)).with_implied(layers)
            found[rows] = log_probs = self._log_settled(known) + layers.core_log_prob(known.evidence)
            own = np.flatnonzero(pending(layers, known.rows(layers), known.evidence).any(0) & np.isfinite(log_probs))
            effort = _EVENT if known.is_event else _ROUGH if is_rough() else _ROW
            for draws in enough_draws(Thrower(layers, known.take(own)), effort) if len(own) else ():
                found[rows[own[draws.rows]]] += draws.log_means
        return found

    def _log_settled(self, known: Known) -> Floats:
        """The part of each row's log-probability that needs no draws, but for the core's."""
        return settled_logs(self.layers, known.rows(self.layers), known.evidence) + known.log_offset - self.log_total

    def _pooled(self, known: Known, among: Bools) -> Iterator[tuple[int, Ints]]:
        """The events that are common in the pool, each with its draws."""
        evidence = known.evidence
        for indicator in self.layers.telling_indicators.values():  # the pool does not hold these to what is given
            among = among & (np.isnan(known.values[:, indicator]) | is_given(evidence, indicator))
        for j, column in self.layers.schema.numbers.items():
            among = among & (
                (evidence.lower[:, j] != evidence.upper[:, j]) | column.is_point_mass(evidence.lower[:, j])
            )
        for row in np.flatnonzero(among & known.is_event).tolist():
            if (members := self.pool.within(evidence.take(slice(row, row + 1)))) is not None:
                yield row, members

    def draw(self, evidence: Evidence, rng: np.random.Generator) -> Floats:
        layers = self.layers
        with serial_blas:
            if len(evidence) > 1 and evidence.is_repeated:
                known = narrowed(layers, Known.of(layers, evidence.take(slice(1))))
                return draws_for_one(layers, known, len(evidence), rng)
            return self._draws_for_rows(evidence, np.arange(len(evidence)), rng)

    def draw_many(self, evidence: Evidence, dice: Dice) -> Floats:
        if dice.rng is None or evidence.is_repeated or len(dice) > _MOST_SHARED * len(evidence):
            return super().draw_many(evidence, dice)
        with serial_blas:
            return self._draws_for_rows(evidence, dice.rows, dice.rng)

    def _draws_for_rows(self, evidence: Evidence, owners: Ints, rng: np.random.Generator) -> Floats:
        parts = chunks(len(evidence), max(1, _CHUNK_ROWS * len(evidence) // max(len(owners) // 8, len(evidence), 1)))
        seeds = rng.integers(2**63, size=len(parts))

        def of(index: int) -> Floats:
            rows, known = parts[index], Known.of(self.layers, evidence.take(parts[index]))
            own = owners[slice(*np.searchsorted(owners, [rows.start, rows.stop]))] - rows.start
            return draws_for_each(self.layers, narrowed(self.layers, known), own, np.random.default_rng(seeds[index]))

        return np.concatenate([np.empty((0, len(self.layers.schema))), *parallel_map(of, range(len(parts)))])

    def weighted_draws(self) -> tuple[Floats, Floats]:
        return self.pool.matrix, self.pool.weights / self.pool.weights.sum()

    def conditional(self, evidence: Evidence, column: int) -> Profile:
        return self.profile(evidence, column, is_relative=True)

    def profile(self, evidence: Evidence, column: int, is_relative: bool = False) -> Profile:
        layers, rest = self.layers, evidence.with_column(column, np.nan, np.nan)
        known = Known.of(layers, rest, np.broadcast_to(np.arange(len(layers.schema)) == column, rest.lower.shape))
        line, own = Line.through(layers, known.with_implied(layers), column), layers.schema.columns[column]
        labels = len(own.labels) if isinstance(own, Labels) else math.inf
        matters = known.is_event | (line.lacks_parents & isinstance(layers.law_of.get(column), LabelRegression))
        by_label = line.is_partial & (labels <= np.where(matters, _SOME_LABELS, _FEW_LABELS)) & (not is_rough())
        return _joined(
            (by_label, lambda rows: Law.profile(self, rest.take(rows), column)),
            (~by_label, lambda rows: self._by_nodes_and_draws(known.take(rows), column, is_relative)),
        )

    def _by_nodes_and_draws(self, given: Known, column: int, is_relative: bool) -> Profile:
        line = Line.through(self.layers, given.with_implied(self.layers), column, is_relative)
        is_wanted = np.outer(line.is_partial, np.arange(len(self.layers.schema)) == column)
        with serial_blas:
            regrouping = Regrouping(line)
            for draws, log_totals, is_from_line in self._draws_for(given, is_wanted):
                regrouping.add(draws, log_totals, is_from_line)
            return regrouping.profile(self.log_total)

    def tabulate(self, evidence: Evidence, wanted: Wanted) -> Tables | None:
        return Tabulation(self.layers, self.log_total, self._draws_for, evidence, wanted).tables()

    def _draws_for(
        self, given: Known, is_wanted: Bools, is_corrected: Bools | None = None
    ) -> Iterator[tuple[Draws, Floats, Bools]]:
        """Draws for each row that wants some, with its log-probability, and whether they follow its own evidence.

        `is_corrected` marks the rows whose draws will only correct exact laws, and not stand for any.
        """
        if not (is_left := np.asarray(is_wanted.any(1))).any():
            return
        for row, members in self._pooled(given, is_left.copy()):
            weights, is_left[row] = self.pool.weights[members], False
            matrix = self.pool.matrix if len(members) == len(self.pool.matrix) else self.pool.matrix.T[:, members].T
            draws = Draws(np.array([row]), matrix, quiet_log(weights)[None])
            yield draws, np.log([weights.sum() / self.pool.weights.sum()]), np.zeros(1, bool)
        if not len(rows := np.flatnonzero(is_left)):
            return
        known = narrowed(self.layers, before := given.take(rows))
        is_plain = ~known.narrowed.any(1) & (np.isnan(known.values) == np.isnan(before.values)).all(1)
        for j, mask in known.evidence.masks.items():
            is_plain &= (mask == before.evidence.allowed(j, mask.shape[1])).all(1)
        known, is_plain = known.with_implied(self.layers), is_plain & (not known.is_event)
        effort = _EVENT_PROFILE if known.is_event else _ROUGH_PROFILE if is_rough() else _ROW_PROFILE
        thrower = Thrower(self.layers, known, is_wanted[rows])
        log_settled, counts = self._log_settled(known) + thrower.core.log_probs(), np.full(len(rows), effort.least)
        if is_corrected is not None:  # such draws err only as far as their weights vary
            counts[is_plain & is_corrected[rows]] //= 2
        for draws in enough_draws(thrower, effort, counts * np.isfinite(log_settled)):
            yield replace(draws, rows=rows[draws.rows]), log_settled[draws.rows] + draws.log_means, is_plain[draws.rows]

    def validate(self, sizes: Sizes) -> None:
        layers, schema = self.layers, self.layers.schema
        require(sizes_of(schema) == sizes and len(layers.law_of) == len(layers.explained), "the columns of a law")
        require(math.isfinite(self.log_total) and 0 < self.pooled <= MOST_POOLED, "a law's total")
        require({*layers.core_columns} <= {*layers.modelled} <= {*range(len(sizes))}, "the columns of a core")
        layers.joint.validate(tuple(sizes[j] for j in layers.modelled))
        ready = set(layers.core_columns)
        for factor in layers.factors:
            factor.validate(sizes)
            factor.validate_under(schema)
            require(ready.issuperset(factor.inputs(schema)), "the order of explained columns")
            ready.add(getattr(factor, "column", -1))


def _joined(*parts: tuple[Bools, Callable[[Ints], Profile]]) -> Profile:
    """One profile from several, each made for its own rows."""
    made = [(flags, flags.cumsum() - 1, make(np.flatnonzero(flags))) for flags, make in parts if flags.any()]

    def log_prob(rows: Ints, lower: Floats, upper: Floats) -> Floats:
        found = np.empty(len(rows))
        for flags, places, profile in made:
            if (own := flags[rows]).any():
                found[own] = profile(places[rows[own]], lower[own], upper[own])
        return found

    return made[0][2] if len(made) == 1 else log_prob
