"""Fitting families, ranking them and shrinking rates, beside SciPy and fitter, on simulated data."""

from collections.abc import Iterator

import numpy as np
from joblib import Parallel, delayed
from scipy import optimize, stats

import densitas
from benchmarks.harness import Job
from benchmarks.tables import stream

# SciPy's name for each family, and the options that keep its location at 0.
PEERS = {
    "gamma": ("gamma", {"floc": 0}),
    "weibull": ("weibull_min", {"floc": 0}),
    "lognormal": ("lognorm", {"floc": 0}),
    "student_t": ("t", {}),
    "gev": ("genextreme", {}),
    "normal": ("norm", {}),
    "exponential": ("expon", {"floc": 0}),
    "logistic": ("logistic", {}),
    "gumbel": ("gumbel_r", {}),
    "loglogistic": ("fisk", {"floc": 0}),
}


def skewed(rows: int) -> np.ndarray:
    return stream().gamma(3, 2, rows)


def _by_scipy(name: str, data: np.ndarray) -> float:
    family, options = getattr(stats, PEERS[name][0]), PEERS[name][1]
    return family.logpdf(data, *family.fit(data, **options)).sum()


def one_family(member: densitas.Distribution, rows: int) -> Job:
    """Each is fitted to its own draws, and both sides give the log-likelihood."""
    data = member.sample(rows, stream()).to_numpy()[:, 0]
    return Job(
        f"ML of a {member.name}: {rows:,} values",
        lambda: densitas.Parametric(member.name).fit(data).log_likelihood_,
        "SciPy (one core)",
        lambda: _by_scipy(member.name, data),
        lambda ours, peer: ours >= peer - 1e-4,
    )


def ranking(rows: int) -> Job:
    data = skewed(rows)
    return Job(
        f"Ranking {len(PEERS)} families: {rows:,} values",
        lambda: densitas.Parametric(list(PEERS)).fit(data).log_likelihood_,
        "SciPy, in joblib's processes",
        lambda: max(Parallel(-1)(delayed(_by_scipy)(name, data) for name in PEERS)),
        lambda ours, peer: abs(ours - peer) < 0.01,
    )


def censored(rows: int, target: float) -> Job:
    times, stops = stream().weibull(1.5, (2, rows))
    data = stats.CensoredData.right_censored(np.minimum(times, stops), times > stops)
    return Job(
        f"ML of a Weibull, half censored: {rows:,} values",
        lambda: densitas.Parametric("weibull").fit(data),
        "SciPy",
        lambda: stats.weibull_min.fit(data, floc=0),
        lambda ours, peer: np.allclose(list(ours.params_.values()), peer[::2], rtol=1e-3),
        target,
    )


def rates(groups: int, most_trials: int, target: float) -> Job:
    rng = stream()
    trials = rng.integers(1, most_trials, groups)
    successes = rng.binomial(trials, rng.beta(4, 16, groups))

    def ours() -> tuple:
        result = densitas.shrink(successes, trials)
        return result.mean, *result.interval()

    def peer() -> tuple:
        found = optimize.minimize(lambda p: -stats.betabinom.logpmf(successes, trials, *np.exp(p)).mean(), [0.0, 0.0])
        a, b = np.exp(found.x)
        posterior = stats.beta(a + successes, b + trials - successes)
        return posterior.mean(), *posterior.interval(0.95)

    name = f"Shrunk rates with intervals: {groups:,} groups of under {most_trials:,} trials"
    return Job(name, ours, "SciPy by hand", peer, lambda a, b: np.allclose(a, b, atol=5e-3), target)


def test_of_fit(rows: int) -> Job:
    data = stream().logistic(size=rows)
    return Job(
        f"Anderson-Darling test of a logistic, 499 refits: {rows:,} values",
        lambda: densitas.Parametric("logistic").fit(data).goodness_of_fit(),
        "SciPy",
        lambda: stats.goodness_of_fit(stats.logistic, data, n_mc_samples=499, rng=0),
        lambda ours, peer: np.isclose(ours.statistic, peer.statistic) and abs(ours.p_value - peer.pvalue) < 0.12,
    )


def jobs() -> Iterator[Job]:
    for member in (densitas.Gamma(3, 2), densitas.LogNormal(0, 1), densitas.Weibull(1.5, 3)):
        yield one_family(member, 1_000_000)
    yield ranking(100_000)
    yield censored(300_000, target=2)
    yield test_of_fit(300)
    yield rates(100_000, 5_000, target=2)
