"""Integration over one column, on nodes: its law given the rest of each row, under every factor that is then known."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from densitas.core.law import Profile, is_rough
from densitas.models.explained.factor import Completions, Explained
from densitas.models.explained.regression import Regression
from densitas.models.explained.rules import ByRule
from densitas.models.layered.layers import Known, Layers, fill_implied, is_active, is_given, pending, settled_logs
from densitas.models.layered.piecewise import Piecewise, RowBins, bin_edges
from densitas.numerics.arrays import Bools, Floats, Ints, log_sum
from densitas.numerics.threads import chunks
from densitas.table.columns import Labels, Number
from densitas.table.evidence import Evidence
from densitas.table.rules.kinds import OnlyIf
from densitas.table.schema import Schema

MOST_LABELS = 4096  # a column with more is integrated by draws
_CHUNK_NODES = 32_768
_THINNING = 8


def can_scan(layers: Layers, column: int) -> bool:
    """Whether nodes can resolve every factor along a column."""
    if isinstance(own := layers.schema.columns[column], Labels):
        return len(own.labels) <= MOST_LABELS
    return all(layers.factors[k].cuts(layers.schema, column) is not None for k in layers.affected_by(column))


def _applicability_cuts(schema: Schema, column: Number) -> list[float]:
    """Both sides of each value of a number at which another column starts or stops to apply."""
    rules = [rule for rule in schema.rules if isinstance(rule, OnlyIf) and rule.source == column.name]
    ends = [
        column.code_of(end) if isinstance(end, str) else end
        for x in rules
        for end in (x.low, x.high)
        if end is not None
    ]
    return [*ends, *(end - column.resolution if column.resolution else math.nextafter(end, -math.inf) for end in ends)]


@dataclass(frozen=True, eq=False)
class Line:
    """Nothing may be `known` of the column itself. Factors that need another unknown value are left out.

    One that `is_relative` leaves out whatever is constant in a row, too.
    """

    layers: Layers
    known: Known
    column: int
    is_relative: bool = False

    @classmethod
    def through(cls, layers: Layers, known: Known, column: int, is_relative: bool = False) -> Line:
        """Whatever was known of the column is set aside."""
        values = known.values.copy("F")
        values[:, column] = np.nan
        rest = replace(known, evidence=known.evidence.with_column(column, np.nan, np.nan), values=values)
        return cls(layers, rest, column, is_relative)

    @cached_property
    def lacks_parents(self) -> Bools:
        """The rows in which an explained column has no law yet, and takes its margin."""
        if (law := self.layers.law_of.get(self.column)) is None:
            return np.zeros(len(self.known), bool)
        return np.asarray(law.unknown_inputs(self.known.rows(self.layers)).any(1))

    @property
    def is_partial(self) -> Bools:
        """The rows in which `profile` is not the whole story."""
        return self.left_out.any(0) | self.lacks_parents

    @cached_property
    def left_out(self) -> Bools:
        """Marks the (factor, row) pairs that count, but are no part of `profile`."""
        own, evidence = self.layers.schema.columns[self.column], self.known.evidence
        rows = self.known.rows(self.layers).with_column(self.column, 0.0 if isinstance(own, Labels) else own.centre)
        for law in self.layers.explained:  # whether a rule gives a valid value here says nothing of other nodes
            if law.is_determined:
                rows.matrix[np.isnan(rows.matrix[:, law.column]) & ~law.unknown_inputs(rows).any(1), law.column] = 0.0
        for j in self.layers.schema.applicability:  # nor does whether a column applies
            if self.column in self.layers.schema.deciding(j):
                rows.matrix[:, self.column] = np.nan
                return self._pending_beside(rows)
        waiting = pending(self.layers, rows, evidence)
        if isinstance(own, Number):
            for k in self.layers.affected_by(self.column):
                if self.layers.factors[k].cuts(self.layers.schema, self.column) is None:
                    waiting[k] = is_active(self.layers.factors[k], evidence)
        return waiting

    def _pending_beside(self, rows: Completions) -> Bools:
        others = np.arange(rows.matrix.shape[1]) != self.column
        active = [is_active(factor, self.known.evidence) for factor in self.layers.factors]
        return np.array([factor.unknown_inputs(rows)[:, others].any(1) for factor in self.layers.factors]) & active

    @cached_property
    def _varying(self) -> list[int]:
        """The factors that shape the law in some row."""
        factors, evidence = self.layers.factors, self.known.evidence
        affected = self.layers.affected_by(self.column)
        return [k for k in affected if (is_active(factors[k], evidence) & ~self.left_out[k]).any()]

    @cached_property
    def base(self) -> Profile:
        """The law before any other factor. It includes the core's probability of the rest of the row."""
        layers, evidence = self.layers, self.known.evidence
        if (law := layers.law_of.get(self.column)) is None:
            if (
                self.known.is_event and self.is_partial.all()
            ):  # draws will set the masses, so intervals need no exact integral
                evidence = replace(evidence, spans=None)
            return layers.core.profile(evidence.select(layers.core_columns), layers.core_columns.index(self.column))
        of_core = np.zeros(len(evidence)) if self.is_relative else layers.core_log_prob(evidence)
        laws = law.given(self.known.rows(layers))
        margin = law.margin.profile(Evidence.nothing(1, 1), 0) if self.lacks_parents.any() else None

        def log_prob(rows: Ints, lower: Floats, upper: Floats) -> Floats:
            found, lacks = of_core[rows], self.lacks_parents[rows]
            if len(own := np.flatnonzero(~lacks)):
                limits = Evidence(lower[own, None], upper[own, None], (lower < upper)[own, None])
                found[own] += laws.take(rows[own]).log_prob(limits, np.arange(len(own)))
            if margin and lacks.any():
                found[lacks] += margin(np.zeros(lacks.sum(), int), lower[lacks], upper[lacks])
            return found

        return log_prob

    def log_weights(self, owners: Ints, values: Floats) -> Floats:
        """The log of the factors that vary, at values of the column in the rows `owners`."""
        total, evidence = np.zeros(len(owners)), self.known.evidence
        for part in chunks(len(owners) * bool(self._varying), _CHUNK_NODES):
            rows = Completions(self.layers.schema, self.known.values.T.take(owners[part], axis=1).T, owners[part])
            rows.matrix[:, self.column] = values[part]
            fill_implied(self.layers, rows, evidence)
            for k in self._varying:
                own = np.flatnonzero(~self.left_out[k, rows.owners])
                total[part.start + own] += settled_logs(self.layers, rows.take(own), evidence, [k])
        return total

    @cached_property
    def log_constant(self) -> Floats:
        """The factors that do not change with the column."""
        if self.is_relative:
            return np.zeros(len(self.known))
        skipped = {*self.layers.affected_by(self.column)}
        skipped |= {k for k, law in enumerate(self.layers.explained) if law.column == self.column}
        others = [k for k in range(len(self.layers.factors)) if k not in skipped]
        rows = self.known.rows(self.layers)
        return settled_logs(self.layers, rows, self.known.evidence, others) + self.known.log_offset

    @cached_property
    def profile(self) -> Profile:
        """Up to `log_constant`."""
        if isinstance(self.layers.schema.columns[self.column], Number):
            return self.piecewise() if self._varying else self.base
        return lambda rows, codes, _: self.base(rows, codes, codes) + self.log_weights(rows, codes)

    def log_total(self, evidence: Evidence) -> Floats:
        """The integral over what `evidence` allows of the column."""
        j, rows = self.column, np.arange(len(evidence))
        if isinstance(self.layers.schema.columns[j], Labels):
            return log_sum(self.label_masses(evidence)[1], axis=1) + self.log_constant
        lower, upper = np.fmax(evidence.lower[:, j], -np.inf), np.fmin(evidence.upper[:, j], np.inf)
        return self.profile(rows, lower, upper) + self.log_constant

    def label_masses(self, evidence: Evidence) -> tuple[Floats, Floats]:
        """The (row, label) log-probabilities under the base, and with the factors, of those that `evidence` allows."""
        allowed = evidence.allowed(self.column, len(self.layers.schema.labels[self.column].labels))
        rows, codes = np.indices(allowed.shape).reshape(2, -1)
        base = self.base(rows, codes.astype(float), codes.astype(float)).reshape(allowed.shape) + np.where(
            allowed, 0.0, -np.inf
        )
        return base, base + self.log_weights(rows, codes.astype(float)).reshape(allowed.shape)

    def piecewise(self, more_cuts: Floats | None = None) -> Piecewise:
        """`more_cuts` are for narrowing, which needs only to find where the mass is."""
        layers, column = self.layers, self.layers.schema.numbers[self.column]
        factors = [layers.factors[k] for k in layers.affected_by(self.column)]
        is_constant = all(not isinstance(factor, Explained) and not factor.is_tight for factor in factors)
        with np.errstate(all="ignore"):  # rows that lack a parent give NaN, which makes an empty bin
            cuts, is_pinned = self._cuts_by_row(is_constant, is_narrowing=more_cuts is not None)
        cuts += [self._shared_cuts(is_pinned), *([] if more_cuts is None else [more_cuts])]
        bins = RowBins(column, bin_edges(column, np.hstack(cuts)), self.base)
        log_weights = np.zeros(bins.is_used.shape)
        log_weights[bins.is_used] = self.log_weights(np.nonzero(bins.is_used)[0], bins.nodes[bins.is_used])

        def at(owners: Ints, values: Floats) -> Floats:
            return self.log_weights(owners, column.tidy(values))

        return Piecewise(bins, log_weights, None if is_constant else at)

    def _cuts_by_row(self, is_constant: bool, is_narrowing: bool) -> tuple[list[Floats], Bools]:
        """Each row's own cuts, and where a factor pins the value down, so that a rough look elsewhere will do."""
        layers, evidence, rows = self.layers, self.known.evidence, self.known.rows(self.layers)
        own_law, step = layers.law_of.get(self.column), layers.schema.numbers[self.column].resolution
        counted = [
            (layers.factors[k], is_active(layers.factors[k], evidence) & ~self.left_out[k]) for k in self._varying
        ]
        counted += [(own_law, ~self.lacks_parents)] if own_law and not is_constant else []
        cuts, is_ruled, is_pinned = list[Floats](), np.zeros(len(rows), bool), np.zeros(len(rows), bool)
        for factor, counts in sorted(counted, key=lambda pair: not isinstance(pair[0], ByRule)):
            is_smooth = is_rough() and isinstance(factor, Regression) and not factor.can_fail
            if not (counts := counts & ~(is_ruled & is_smooth)).any():
                continue
            own = (
                own_law.own_cuts(rows)
                if own_law and factor is own_law
                else factor.row_cuts(rows, self.column, evidence)
            )
            if own is None:
                continue
            own = np.where(counts[:, None], own, np.nan)
            cuts += [own, own - step] if step and not is_smooth else [own]
            if is_rough() and isinstance(factor, Explained):
                is_point = is_given(evidence, factor.column) & ~np.isnan(rows.matrix[:, factor.column])
                pins = np.isfinite(own).any(1) & (is_point | (factor is own_law))
                is_ruled |= pins & factor.is_determined
                is_pinned |= pins & (factor.is_determined or is_narrowing)
        return cuts, is_pinned

    def _shared_cuts(self, is_pinned: Bools) -> Floats:
        layers, column = self.layers, self.layers.schema.numbers[self.column]
        factors = [layers.factors[k] for k in layers.affected_by(self.column)]
        found = [(factor, own) for factor in factors if (own := factor.cuts(layers.schema, self.column)) is not None]
        steps = [own for factor, own in found if isinstance(factor, ByRule)]
        steps += [np.array([column.centre, *_applicability_cuts(layers.schema, column)])]
        cuts = np.unique(np.concatenate([*steps, *(own for _, own in found)]))
        is_needed = np.isin(cuts, np.concatenate([*steps, cuts[::_THINNING], cuts[-1:]]))
        return np.where(is_needed | ~is_pinned[:, None], cuts, np.nan)[:, is_needed | ~is_pinned.all()]
