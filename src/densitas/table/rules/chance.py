"""How unlikely it is that chance kept a rule. Evidence is minus the log of that chance, in nats.

Chance here is never just independence. Strongly dependent columns keep many a rule for a while, so each test asks how
many rows such columns would have had on the wrong side.
"""

import math

import numpy as np

from densitas.numerics.arrays import Ints

MOST_BROKEN = 0.025  # of the rows, for a near-rule
_BASE = 6.0  # nats: one table in 400 for each kind of rule, were every candidate as doubtful as the test allows
_OVERWHELMING = 2.0  # times the evidence, for a near-rule


def needed(candidates: float, broken: int = 0) -> float:
    """The evidence that one of so many candidates needs."""
    return (_BASE + math.log(max(candidates, 1))) * (_OVERWHELMING if broken else 1)


def shortfall(seen: float, expected: float) -> float:
    """The evidence in a Poisson count that falls short: Chernoff's bound."""
    if seen >= expected:
        return 0.0
    return expected - seen + (seen * math.log(seen / expected) if seen else 0.0)


def variety(counts: Ints) -> float:
    """The chance that two rows differ."""
    return 1 - float(np.square(counts / np.maximum(counts.sum(), 1)).sum())


def expected_mismatches(rows: int, counts: Ints) -> float:
    """How many rows would miss their value in a column that follows others closely, but by no rule.

    It is easier to agree on one of two values than on one of many, so chance is granted more there.
    """
    differ = variety(counts)
    return rows * differ * max(0.15, 0.7 * differ - 0.2)


def cliff(outside: float, near: float, far: float, bend: float) -> float:
    """The evidence that counts in three equal windows, across an edge, end more abruptly than a tail does.

    In a tail, outside * far >= bend * near^2: `bend` is 1 for an exponential, and less for one that steepens.
    This is the log likelihood ratio of Poisson counts against the nearest that lie on such a tail.
    """
    excess = bend * near**2 - outside * far
    if excess <= 0:
        return 0.0
    slope = outside + far + 4 * bend * near
    moved = 2 * excess / (slope + math.sqrt(max(slope**2 + 4 * (1 - 4 * bend) * excess, 0)))
    pairs = (outside, outside + moved), (near, near - 2 * moved), (far, far + moved)
    return sum(seen * math.log(seen / fitted) for seen, fitted in pairs if seen and fitted > 0)
