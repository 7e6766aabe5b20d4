"""Rates of many groups, each pulled towards the others by a Beta prior that is learned from them all."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit, logit

from densitas import display
from densitas.errors import DensitasError
from densitas.families.beta import Beta
from densitas.families.catalogue import parse_member
from densitas.io.frames import Table
from densitas.models.parametric.estimate import tail_of
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.distinct import distinct_rows
from densitas.numerics.newton import maximise
from densitas.numerics.special import softplus, stirling_error
from densitas.numerics.threads import chunks, parallel_map
from densitas.table.columns import Number
from densitas.text_table import text_table

_FEWEST_GROUPS = 3  # two rates say nothing of how rates vary
_SETTLED = 0.1  # the posterior sd of the prior's log-strength and log-odds, below which that posterior is normal
_MANY_GROUPS = 200  # from here the prior's log-odds are all but normal, given its strength
_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class Shrunk:
    """The posterior rate of each group. Groups are numbered from 0, in the order given.

    Attributes
    ----------
    successes, trials
        The data.
    prior
        The most probable Beta prior.
    priors, weights
        The plausible priors, as rows of (a, b), and their posterior probabilities. Every result averages over them.
    """

    successes: Floats
    trials: Floats
    prior: Beta
    priors: Floats
    weights: Floats

    def __len__(self) -> int:
        return len(self.trials)

    @cached_property
    def _kinds(self) -> tuple[Floats, Floats, Ints]:
        """Groups with the same counts share a posterior: their successes and failures, and each group's kind."""
        firsts, kinds = distinct_rows(np.column_stack([self.trials, self.successes]))
        return self.successes[firsts], (self.trials - self.successes)[firsts], kinds

    def _posteriors(self, successes: Any, failures: Any) -> Beta:
        return Beta.stacked(a=self.priors[:, :1] + successes, b=self.priors[:, 1:] + failures)

    def _pooled(self, shares: Floats, successes: Floats, failures: Floats) -> tuple[Floats, Floats]:
        """Each group's mean and variance, averaged over the priors by each row of `shares`."""
        a, b = self._posteriors(successes, failures).params.values()
        each = a / (a + b)
        offsets = each - (centre := self.weights @ each)
        means = shares @ offsets
        return centre + means, shares @ (each * b / ((a + b) * (a + b + 1)) + offsets**2) - means**2

    @cached_property
    def _moments(self) -> Floats:
        parts = chunks(len(self), 1 + 16_000 // len(self.weights))
        return np.hstack(
            [self._pooled(self.weights, self.successes[p], (self.trials[p] - self.successes[p])) for p in parts]
        )

    @cached_property
    def _pools(self) -> Floats | None:
        """Rows of weights over priors whose posteriors are so alike that one Beta stands for them; None if few are."""
        if len(self) < _MANY_GROUPS:
            return None
        strengths = np.log(self.priors.sum(1))
        if np.ptp(strengths) < 5 * _SETTLED:
            return self.weights[None]
        return (np.unique(strengths.round(6))[:, None] == strengths.round(6)) * self.weights

    @property
    def mean(self) -> Floats:
        """Each group's posterior mean rate."""
        return self._moments[0]

    @property
    def sd(self) -> Floats:
        return np.sqrt(self._moments[1])

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """Each group's central credible interval, as (lows, highs)."""
        tail, (successes, failures, kinds) = tail_of(level), self._kinds

        def ends(part: slice) -> Floats:
            return np.array([self._quantile(successes[part], failures[part], share) for share in (tail, 1 - tail)])

        low, high = np.hstack(parallel_map(ends, chunks(len(successes), 1024)))[:, kinds]
        return low, high

    @np.errstate(all="ignore")
    def _quantile(self, successes: Floats, failures: Floats, share: float) -> Floats:
        points = _matched(*self._pooled(self.weights, successes, failures)).point_at(share, 1 - share)
        parts: Any
        parts, weights = self._posteriors(successes, failures), self.weights
        if self._pools is not None:
            weights = self._pools.sum(1)
            parts = _matched(*self._pooled(self._pools / weights[:, None], successes, failures))
        if len(weights) == 1:
            return points
        odds, low, high = logit(points).clip(-700, 36), np.full(len(points), -710.0), np.full(len(points), 37.0)
        active = np.arange(len(points))
        for _ in range(60):  # Newton's method on the log-odds, kept within a bracket
            members, at = Beta.stacked(a=parts.a[:, active], b=parts.b[:, active]), odds[active]
            x = expit(at)
            excess = weights @ np.exp(members.log_tails(x)[0]) - share
            step = excess / (weights @ np.exp(members.log_density(x)) * x * (1 - x))
            low[active], high[active] = np.where(excess < 0, at, low[active]), np.where(excess < 0, high[active], at)
            inside = (at - step >= low[active]) & (at - step <= high[active])
            odds[active] = np.where(inside, at - step, (low[active] + high[active]) / 2)
            if not len(active := active[~(inside & (np.abs(excess) < 1e-3 * min(share, 1 - share)))]):
                break
        return expit(odds)

    def prob_greater(self, i: int, j: int) -> float:
        """The posterior probability that group `i` has a higher rate than group `j`."""
        for index in (i, j):
            if not isinstance(index, int | np.integer) or not -len(self) <= index < len(self):
                raise DensitasError(f"There is no group {index!r}. Groups are numbered from 0 to {len(self) - 1}.")
        if i % len(self) == j % len(self):
            return 0.5  # as for any two groups with the same counts
        first, second = (self._posteriors(self.successes[k], self.trials[k] - self.successes[k]) for k in (i, j))
        return float(np.minimum(self.weights @ first.prob_greater(second)[:, 0], 1))

    def to_frame(self, level: float = 0.95) -> pl.DataFrame:
        low, high = self.interval(level)
        raw = pl.Series(self.successes / np.where(self.trials > 0, self.trials, np.nan), nan_to_null=True)
        return pl.DataFrame({"raw_rate": raw, "rate": self.mean, "low": low, "high": high})

    def plot(self, ax: Any = None, *, level: float = 0.95) -> Any:
        """Draw each group's raw and shrunk rate. Returns the Matplotlib axes."""
        return display.plot("shrunk", self, level, ax)

    def _shown(self) -> tuple[str, list[dict[str, Any]], str]:
        """A heading, the first groups, and how many more there are."""
        head = Shrunk(self.successes[:_SHOWN], self.trials[:_SHOWN], self.prior, self.priors, self.weights)
        counts = pl.DataFrame({"successes": head.successes, "trials": head.trials}).cast(pl.Int64, strict=False)
        more = f"... and {len(self) - _SHOWN:,} more" if len(self) > _SHOWN else ""
        heading = f"{len(self):,} groups under about {self.prior!r}, with 95% credible intervals"
        return heading, counts.hstack(head.to_frame()).to_dicts(), more

    def _repr_html_(self) -> str:
        return display.html(*self._shown())

    def __repr__(self) -> str:
        heading, records, more = self._shown()
        return f"{heading}\n{text_table(records)}\n{more}".rstrip()


def _matched(mean: Floats, variance: Floats) -> Beta:
    strength = mean * (1 - mean) / variance - 1
    return Beta.stacked(a=mean * strength, b=(1 - mean) * strength)


def shrink(successes: Any, trials: Any, prior: Beta | str | None = None) -> Shrunk:
    """Estimate the rates of many groups at once, so that a group with few trials borrows from the rest.

    Parameters
    ----------
    successes, trials
        Counts for each group. `trials` may be one number for all.
    prior
        A Beta to use as it is. By default it is learned, and its uncertainty widens the intervals.
        Fewer than three groups cannot teach one, and get the uniform Beta(1, 1).

    Returns
    -------
    Shrunk
        With each group's `mean` and `interval`.

    Examples
    --------
    >>> import densitas
    >>> rates = densitas.shrink([1, 30, 45, 22], [1, 100, 150, 80]).mean
    >>> bool(rates[0] < 0.6)
    True
    """
    won, tried = _checked_counts(successes, trials)
    given = parse_member(prior) if isinstance(prior, str) else prior
    if given is None and np.count_nonzero(tried) < _FEWEST_GROUPS:
        given = Beta(1, 1)
    if given is None:
        return Shrunk(won, tried, *_learn_prior(won, tried))
    if not isinstance(given, Beta):
        raise DensitasError(f"The prior of a rate must be a Beta, such as Beta(1, 1), not {prior!r}.")
    return Shrunk(won, tried, given, np.array([[given.a, given.b]]), np.ones(1))


class _Hyperposterior:
    """The log-posterior of a prior's (log-odds, log-strength), for each group.

    The hyperprior is uniform in the mean rate, and in the rates' sd as a share of the most that it could be.
    """

    def __init__(self, successes: Floats, trials: Floats) -> None:
        self.groups = np.count_nonzero(trials)
        # The likelihood is a sum over three separate tallies, which are short when counts repeat.
        self._tallies = [
            np.unique(counts[counts > 0], return_counts=True) for counts in (successes, trials - successes, trials)
        ]

    def __call__(self, points: Floats) -> Floats:
        odds, log_strength = points.T
        total = log_strength - 1.5 * softplus(log_strength) - softplus(odds) - softplus(-odds)
        bases = (*_as_priors(points).T, np.exp(log_strength))
        for sign, base, (counts, groups) in zip((1, 1, -1), bases, self._tallies, strict=True):
            for part in chunks(len(points), 1 + 16_000 // (1 + len(counts))):
                total[part] += sign * (_log_growth(base[part, None], counts) @ groups)
        return total / self.groups


def _log_growth(a: Floats, n: Floats) -> Floats:
    """log Γ(a + n) - log Γ(a), less the terms in n alone, whose size would drown the rest when n is huge."""
    return (a - 0.5) * np.log1p(n / a) + n * np.log1p(a / n) + stirling_error(a + n) - stirling_error(a)


def _as_priors(points: Floats) -> Floats:
    return np.exp(points[:, 1:]) * expit(points[:, :1] * [1, -1])


@np.errstate(all="ignore")
def _learn_prior(successes: Floats, trials: Floats) -> tuple[Beta, Floats, Floats]:
    posterior = _Hyperposterior(successes, trials)
    found = maximise(posterior, _by_moments(successes, trials), np.ones(2), step=2e-3)
    root = found.axes / np.sqrt(posterior.groups)
    odds_sd, strength_sd = np.linalg.norm(root, axis=1)
    if max(odds_sd, strength_sd) < _SETTLED:
        nodes, masses = np.polynomial.hermite_e.hermegauss(3)
        points = found.point + np.stack(np.meshgrid(nodes, nodes), -1).reshape(-1, 2) @ root.T
        weights: Floats = np.outer(masses, masses).ravel()
    else:
        points, weights = _grid(posterior, found.point, odds_sd, min(strength_sd, 2.0))
    kept = weights > 1e-6 * weights.sum()
    return Beta(*_as_priors(found.point[None])[0]), _as_priors(points[kept]), weights[kept] / weights[kept].sum()


def _by_moments(successes: Floats, trials: Floats) -> Floats:
    """A start: the pooled rate, and the strength that would give the rates their excess variance."""
    successes, trials = successes[trials > 0], trials[trials > 0]
    weights = trials / (trials + np.median(trials))
    mean = (weights @ (successes / trials) + 0.5 / trials.mean()) / (weights.sum() + 1 / trials.mean())
    noise = weights @ (1 / trials)
    excess = (weights @ (successes / trials - mean) ** 2 / (mean * (1 - mean)) - noise) / weights.sum()
    return np.array([logit(mean), -logit(np.clip(excess, 0.1 * noise / weights.sum(), 0.9))])


def _grid(posterior: _Hyperposterior, peak: Floats, odds_sd: float, strength_sd: float) -> tuple[Floats, Floats]:
    """Quadrature over a skewed, funnel-shaped posterior: for each strength, nodes around its own best log-odds."""
    steps = np.linspace(-3.3, 3.3, 23)
    strengths = (peak[1] + strength_sd * np.sinh(steps)).clip(-30, 60)
    odds, sds = np.full(len(steps), peak[0]), np.full(len(steps), odds_sd)

    def around(offsets: Floats) -> tuple[Floats, Floats]:
        points = np.stack(np.broadcast_arrays(odds + offsets[:, None] * sds, strengths), -1).reshape(-1, 2)
        return points, posterior.groups * posterior(points).reshape(len(offsets), -1)

    for _ in range(6):
        before, at, after = around(np.array([-1.0, 0.0, 1.0]))[1]
        curvature = np.maximum(2 * at - before - after, 0.05)
        odds, sds = (
            odds + np.clip(sds * (after - before) / (2 * curvature), -1.5, 1.5),
            np.minimum(sds / np.sqrt(curvature), 3),
        )
        if np.abs(curvature - 1).max() < 0.2 and np.abs(after - before).max() < 1:
            break
    nodes, weights = np.polynomial.hermite_e.hermegauss(9 if posterior.groups < _MANY_GROUPS else 3)
    points, logs = around(nodes)
    logs += (nodes**2 / 2 + np.log(weights))[:, None] + np.log(sds * np.cosh(steps))
    return points, np.exp(logs - logs.max()).ravel()


def _checked_counts(successes: Any, trials: Any) -> tuple[Floats, Floats]:
    columns = []
    for what, given in (("successes", successes), ("trials", trials)):
        frame = Table.of(given).frame
        if frame.width != 1 or not frame.height:
            raise DensitasError(f"{what} must be one column with a count for each group, not of shape {frame.shape}.")
        name = what if frame.columns[0] in ("", "x0") else frame.columns[0]
        counts = Number(name).encode(frame.to_series().alias(name))
        if (bad := ~((counts >= 0) & (counts == np.floor(counts)))).any():
            found = "empty" if np.isnan(counts[bad][0]) else f"{counts[bad][0]:g}"
            raise DensitasError(
                f"Column {name!r}, row {bad.argmax() + 1} is {found}. Give a whole number of at least 0."
            )
        columns.append(np.array(counts))
    won, tried = columns
    if np.isscalar(trials):
        tried = np.full(len(won), tried[0])
    if len(won) != len(tried):
        raise DensitasError(
            f"There are {len(won)} counts of successes but {len(tried)} of trials. Give both for each group."
        )
    if (bad := won > tried).any():
        row = bad.argmax()
        raise DensitasError(
            f"Row {row + 1} has {won[row]:.0f} successes in {tried[row]:.0f} trials. Correct it, or swap the columns."
        )
    return won, tried
