"""Before any draws, confine each unknown value that a tight factor nearly fixes to the range that it leaves."""

from dataclasses import replace

import numpy as np

from densitas.core.law import is_rough
from densitas.models.explained.factor import Explained
from densitas.models.explained.regression import LabelRegression
from densitas.models.layered.layers import Known, Layers, is_given
from densitas.models.layered.line import Line, can_scan
from densitas.numerics.arrays import Floats, Ints, log_sum
from densitas.table.columns import Labels

_LEFT_OUT = 2e-4  # of the probability, on each side
_WORTH_NARROWING = 0.4  # the range's probability without the tight factors, below which it pays
_ONE_VALUE = 1e-3  # of a column's spread
_MOST_ROUNDS = 6  # each value that is found may leave another alone in its rule


def narrowed(layers: Layers, known: Known) -> Known:
    tried = np.zeros(known.values.shape, bool)
    for _ in range(_MOST_ROUNDS):
        is_alone = _alone_in_a_tight_factor(layers, known) & ~tried
        columns = [j for j in np.flatnonzero(is_alone.any(0)).tolist() if can_scan(layers, j)]
        if not columns:
            break
        for j in columns:
            rows = np.flatnonzero(is_alone[:, j])
            narrow = _narrowed_labels if isinstance(layers.schema.columns[j], Labels) else _narrowed_number
            known = narrow(Line.through(layers, known.take(rows).with_implied(layers), j), known, rows)
        tried |= is_alone
    return known


def _alone_in_a_tight_factor(layers: Layers, known: Known) -> np.ndarray:
    rows, found = known.with_implied(layers).rows(layers), np.zeros(known.values.shape, bool)
    for factor in (factor for factor in layers.factors if factor.is_tight):
        unknown = factor.unknown_inputs(rows)
        counts = is_given(known.evidence, factor.column) if isinstance(factor, Explained) else True
        is_alone = unknown & (counts & (unknown.sum(1) == 1))[:, None]
        if is_rough() and isinstance(factor, LabelRegression):  # one of a few labels seldom confines a number
            is_alone[:, list(layers.schema.numbers)] = False
        found |= is_alone
    return found


def _narrowed_labels(line: Line, known: Known, rows: Ints) -> Known:
    j, evidence = line.column, known.evidence
    base, joint = line.label_masses(evidence.take(rows))
    is_kept = joint >= log_sum(joint, axis=1)[:, None] + np.log(_LEFT_OUT / joint.shape[1])
    is_worth = _log_sum_where(base, is_kept) < log_sum(base, axis=1) + np.log(_WORTH_NARROWING)
    is_worth |= is_kept.sum(1) == 1
    mask, values = evidence.allowed(j, joint.shape[1]).copy(), known.values.copy("F")
    mask[rows[is_worth]] = is_kept[is_worth]
    values[rows, j] = np.where(is_kept.sum(1) == 1, is_kept.argmax(1), np.nan)
    blank = evidence.with_column(j, np.nan, np.nan)
    return replace(
        known, evidence=replace(blank, masks={**blank.masks, j: mask}, absent=evidence.absent), values=values
    )


def _narrowed_number(line: Line, known: Known, rows: Ints) -> Known:
    j, column, evidence = line.column, line.layers.schema.numbers[line.column], known.evidence
    given = np.column_stack([evidence.lower[rows, j], evidence.upper[rows, j]])
    piecewise = line.piecewise(given - [column.resolution or np.spacing(column.spread), 0])
    bins, nodes, own = piecewise.bins, piecewise.bins.nodes, np.arange(len(rows))
    is_allowed = ~((nodes < given[:, :1]) | (nodes > given[:, 1:]))
    joint = np.where(is_allowed, piecewise.log_masses, -np.inf)
    log_totals = log_sum(joint, axis=1)
    shares = np.exp(joint - np.nan_to_num(log_totals, neginf=0.0)[:, None]).cumsum(1)
    first, last, best = (shares > _LEFT_OUT).argmax(1), (shares >= 1 - _LEFT_OUT).argmax(1), joint.argmax(1)
    lower, upper = np.fmax(bins.lower[own, first], given[:, 0]), np.fmin(bins.upper[own, last], given[:, 1])
    places = np.arange(joint.shape[1])
    log_base = _log_sum_where(bins.log_masses, (places >= first[:, None]) & (places <= last[:, None]))
    is_single = upper - lower <= max(1.5 * column.resolution, _ONE_VALUE * column.spread)
    is_worth = is_single | (log_base < _log_sum_where(bins.log_masses, is_allowed) + np.log(_WORTH_NARROWING))
    is_worth &= np.isfinite(log_totals)
    single, changed = is_single & is_worth, rows[is_worth]
    lowers, uppers, spans = evidence.lower.copy("F"), evidence.upper.copy("F"), evidence.span_flags.copy()
    values, flags, log_offset = known.values.copy("F"), known.narrowed.copy(), known.log_offset.copy()
    lowers[changed, j], uppers[changed, j], spans[changed, j] = lower[is_worth], upper[is_worth], False
    flags[changed, j], values[rows[single], j] = ~is_single[is_worth], nodes[own, best][single]
    log_offset[rows[single]] += log_totals[single] - log_base[single] - piecewise.log_weights[own, best][single]
    return Known(replace(evidence, lower=lowers, upper=uppers, spans=spans), values, flags, log_offset)


def _log_sum_where(logs: Floats, is_kept: np.ndarray) -> Floats:
    return log_sum(np.where(is_kept, logs, -np.inf), axis=1)
