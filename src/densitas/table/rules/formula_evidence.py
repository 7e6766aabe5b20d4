"""Whether a formula holds in more rows, and more closely, than a merely close relation would."""

import math

import numpy as np
from scipy.special import erf

from densitas.table.rules.chance import MOST_BROKEN, expected_mismatches, needed, shortfall
from densitas.table.rules.kinds import Formula, Linear
from densitas.table.rules.rounding import half_cell
from densitas.table.rules.rows import RuleRows
from densitas.table.rules.values import quantities

_CLOSE_RELATION = 0.08  # of a column's spread: the residual granted to chance, a correlation of 0.997
_MOST_UNEXPLAINED = 0.1  # of the rows that the commonest value alone would miss
_CLEAR_SLIP = 1.9  # times the slack; a residual's own tail lies just past it
_EXACT = 1e-9  # of a column's range
_EXACT_HIT = 0.3  # nats at least, for landing on the very grid point and not just in its cell
_MOST_COUNTED = 6  # columns, in counting candidates: longer sums come from one regression, not from a search


def is_convincing(rule: Formula, rows: RuleRows) -> bool:
    schema, column = rows.schema, rows.schema[rule.column]
    if rule.broken > MOST_BROKEN * rule.rows or not rule.rows:
        return False
    checked, is_broken = rule.verdicts(schema, rows.matrix)
    terms, kept = rule.terms(schema, rows.matrix), checked & ~is_broken
    actual, result = quantities(column, rows.matrix[:, schema.index(rule.column)]), rule.result(terms)
    errors, slack = np.abs(actual - result), rule.slack(schema, rows.matrix) + np.full(len(kept), rule.reach)
    distinct, counts = np.unique(actual[kept], return_counts=True)
    if rule.broken > _MOST_UNEXPLAINED * (rule.rows - counts.max()):
        return False
    if 2 * (errors > _CLEAR_SLIP * slack)[is_broken].sum() < rule.broken:
        return False
    size = min(len(rule.names), _MOST_COUNTED, len(rows.quantities) // 2)
    enough = needed(math.comb(len(rows.quantities), size), rule.broken)
    is_exact = errors[kept].max() <= _EXACT * np.ptp(distinct)
    if isinstance(rule, Linear) and (np.abs(rule.slopes) == 1).all():
        # A plain sum has no fitted numbers, so rows count even where they repeat, as those of one-hot columns do.
        if is_exact and shortfall(rule.broken, expected_mismatches(rule.rows - len(terms), counts)) >= enough:
            return True
        if not is_exact and len(terms) == 1 and half_cell(column) == half_cell(schema[rule.sources[0]]) > 0:
            return False  # rounding moves both alike, so this is a short span between them
    elif isinstance(rule, Linear) and rule.broken:
        effects = [abs(slope) * term[kept].std() for slope, term in zip(rule.slopes, terms, strict=True)]
        if min(effects) < slack[kept].mean():
            return False  # a term that only nudges rows into their cells makes an approximation, not a formula
    # Each different result is one more target hit, but for those that the fitted numbers were aimed at.
    firsts = np.flatnonzero(kept)[np.unique(result[kept], return_index=True)[1]]
    if not (spread := float(np.subtract(*np.quantile(actual[firsts], [0.84, 0.16]))) / 2):
        return False
    hits = -np.log(erf(np.maximum(slack[firsts] / spread, 1e-6) / (math.sqrt(2) * _CLOSE_RELATION)))
    return max(float(hits.mean()), _EXACT_HIT * is_exact) * (len(firsts) - len(terms) - 2) >= enough
