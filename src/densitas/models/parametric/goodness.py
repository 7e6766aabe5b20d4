"""Whether a fitted family fits: distances to the data, a bootstrap that refits, and a count in the tails."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtr, bdtrc, expit

from densitas.errors import DensitasError
from densitas.families.base import spell
from densitas.families.univariate import Univariate
from densitas.models.parametric.empirical import kaplan_meier
from densitas.models.parametric.forms import Form
from densitas.models.parametric.likelihood import maximum_likelihood
from densitas.models.parametric.observations import Observations, Part
from densitas.numerics.arrays import Floats
from densitas.numerics.threads import chunks

STATISTICS = {"ad": "Anderson-Darling", "ks": "Kolmogorov-Smirnov", "cvm": "Cramér-von Mises"}
SIGNIFICANCE = 0.01
_REPLICATE_ROWS = 1000  # by here a statistic's null law no longer depends on the number of rows
_STEP = 0.1
_GRID = expit(np.arange(-12, 12 + _STEP / 2, _STEP))


@dataclass(frozen=True, repr=False)
class GoodnessOfFit:
    """A distance between the data and the fit, and the share of refitted simulations that were as far."""

    name: str
    statistic: float
    p_value: float
    replicates: int

    def __repr__(self) -> str:
        return f"{STATISTICS[self.name]} {self.statistic:.4g}, p = {self.p_value:.3g} ({self.replicates} refits)"


@dataclass(frozen=True, repr=False)
class TailCheck:
    """The count of values past a far quantile that agrees least with the fit. `p_value` allows for that choice."""

    side: str
    threshold: float
    observed: float
    expected: float
    p_value: float

    @property
    def fits(self) -> bool:
        return self.p_value >= SIGNIFICANCE

    def __repr__(self) -> str:
        if self.fits:
            return "the tails agree with the data"
        return (
            f"the {self.side} tail does not fit: {self.observed:.0f} value(s) lie past {spell(self.threshold)}, "
            f"where it expects {self.expected:.3g}"
        )


@np.errstate(all="ignore")
def distances(form: Form, law: Univariate, data: Observations) -> dict[str, float]:
    """The three statistics. "ks" is not scaled by the number of rows, as is customary."""
    if not data.is_exact or law.counts or form.zero_inflated or data.entry is not None:
        return _spread_distances(law, data)
    part, rows = data.parts[0], data.total
    below, above = law.log_tails(part.lower)
    if form.edges:  # a fitted edge lies on a value, which would seem infinitely unlikely
        below, above = (
            np.maximum(below, -np.log(2 * rows)),
            np.maximum(above, -np.log(2 * rows) if 1 in form.edges.values() else -np.inf),
        )
    shares = part.weights / rows
    middles = shares.cumsum() - shares / 2
    gaps = np.exp(below) - middles
    return {
        "ad": float(-rows * (1 + 2 * shares @ (middles * below + (1 - middles) * above))),
        "ks": float((np.abs(gaps) + shares / 2).max()),
        "cvm": float(rows * shares @ (gaps**2 + shares**2 / 12)),
    }


def _spread_distances(law: Univariate, data: Observations) -> dict[str, float]:
    """Each count, cell or censored value is spread evenly over the model's shares that it covers (Czado's PIT)."""
    seen = np.zeros(len(_GRID))
    for part in data.sketch if data.entry is None else [Part("", data.lower, data.upper, data.weights)]:
        lower = np.where(part.lower == part.upper, np.nextafter(part.lower, -np.inf), part.lower)
        first, last = np.exp(law.log_tails(lower)[0]), np.exp(law.log_tails(part.upper)[0])
        if data.entry is not None:  # each row's own distribution starts at its entry
            reached = law.log_tails(np.nextafter(data.entry, -np.inf))[1]
            first, last = (-np.expm1(law.log_tails(end)[1] - reached) for end in (lower, part.upper))
        for rows in chunks(len(first), 512):
            passed = (_GRID - first[rows, None]) / np.maximum(last[rows] - first[rows], 1e-300)[:, None]
            seen += part.weights[rows] @ passed.clip(0, 1)
    gaps = seen / data.total - _GRID
    return {
        "ad": float(data.total * _STEP * gaps @ gaps),
        "ks": float(np.abs(gaps).max()),
        "cvm": float(data.total * _STEP * gaps**2 @ (_GRID * (1 - _GRID))),
    }


def bootstrap(
    form: Form,
    law: Univariate,
    data: Observations,
    name: str,
    replicates: int,
    rng: np.random.Generator,
    enough: float = math.inf,
) -> GoodnessOfFit:
    """Simulate from the fit, round and censor as the data were, and refit. Stops once `enough` were as far."""

    def scaled(member: Univariate, values: Observations) -> float:
        return distances(form, member, values)[name] * (math.sqrt(values.total) if name == "ks" else 1)

    observed, farther, done = scaled(law, data), 0, 0
    while done < replicates and farther < enough:
        copy = _simulated(law, data, rng)
        try:
            refitted = maximum_likelihood(form, copy).point
        except DensitasError:  # the best member is a limit, and the one that made the copy is at least as far
            refitted = law
        done, farther = done + 1, farther + (scaled(refitted, copy) >= observed - 1e-9)
    p_value = farther / done if farther >= enough else (farther + 1) / (done + 1)  # Besag and Clifford, 1991
    return GoodnessOfFit(name, distances(form, law, data)[name], p_value, done)


def can_simulate(data: Observations) -> bool:
    """Censoring on one side can be imitated. How other intervals came about is not known."""
    kinds = {part.kind for part in data.parts} - {"exact"}
    return data.is_alike and (bool(data.resolution) or kinds in (set(), {"above"}, {"below"}))


def _simulated(law: Univariate, data: Observations, rng: np.random.Generator) -> Observations:
    x = law.random(min(max(round(data.total), 2), _REPLICATE_ROWS), rng)
    if data.resolution:
        origin = data.values[0] if data.values.all() else 0.0
        return Observations.exact(origin + np.rint((x - origin) / data.resolution) * data.resolution).rounded(
            data.resolution
        )
    if data.parts[-1].kind == "exact":
        return Observations.exact(x)
    side = 1 if data.parts[-1].kind == "above" else -1
    limits = side * _censoring_times(side * data.values, data.lower < data.upper, data.weights, rng.random(len(x)))
    cut = side * x > side * limits
    near, far = np.where(cut, limits, x), np.where(cut, side * np.inf, x)
    return replace(Observations.exact(near), **{"upper" if side > 0 else "lower": far})  # type: ignore[arg-type]


def _censoring_times(times: Floats, censored: np.ndarray, weights: Floats, shares: Floats) -> Floats:
    """Draws from the Kaplan-Meier estimate of when observation stops."""
    return np.nan_to_num(kaplan_meier(times, censored, weights).quantile(shares), nan=np.inf)


def check_tails(form: Form, law: Univariate, data: Observations) -> TailCheck:
    """Count the values past the 95% quantile, the 99%, and so on to one that no value should reach."""
    rows = max(round(data.total), 1)
    tails = np.r_[0.05, 10.0 ** -np.arange(2, math.log10(rows) + 4)]
    if 1 in form.edges.values():  # a fitted edge lies on the largest value
        tails = tails[tails >= min(5 / rows, 0.05)]
    checks = []
    for side in ("upper", "lower") if np.isinf(law.support[0]) else ("upper",):
        upward = side == "upper"
        thresholds = law.point_at(1 - tails, tails) if upward else law.point_at(tails, 1 - tails)
        chances = np.exp(law.log_tails(thresholds)[upward])
        # A censored or rounded value may or may not be past a threshold, and gets the benefit of the doubt.
        surely, maybe = (
            _weight_past(data, end, thresholds, upward)
            for end in (("lower", "upper") if upward else ("upper", "lower"))
        )
        too_many = np.where(surely >= 1, bdtrc(np.maximum(np.floor(surely) - 1, 0).clip(0, rows), rows, chances), 1)
        too_few = bdtr(np.ceil(maybe).clip(0, rows), rows, chances)
        for threshold, chance, low, high, many, few in zip(
            thresholds, chances, surely, maybe, too_many, too_few, strict=True
        ):
            checks.append(
                TailCheck(
                    side,
                    float(threshold),
                    float(low if many < few else high),
                    rows * float(chance),
                    float(min(many, few)),
                )
            )
    worst = min(checks, key=lambda check: check.p_value)
    return replace(worst, p_value=min(1.0, worst.p_value * len(checks)))


def _weight_past(data: Observations, end: str, thresholds: Floats, upward: bool) -> Floats:
    total = np.zeros(len(thresholds))
    for part in data.parts:
        limits = getattr(part, end)
        far = limits > thresholds.min() if upward else limits <= thresholds.max()
        total += ((limits[far] > thresholds[:, None]) == upward) @ part.weights[far]
    return total
