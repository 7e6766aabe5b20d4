"""Fitting families, ranking them and shrinking rates, beside SciPy and fitter, on simulated data."""

from collections.abc import Iterator

import numpy as np
from scipy import optimize, stats

import densitas
from benchmarks.harness import Job
from benchmarks.tables import clusters, stream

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


def five_families(rows: int, target: float) -> Job:
    data, names = skewed(rows), list(PEERS)[:5]
    peers = [(getattr(stats, PEERS[name][0]), PEERS[name][1]) for name in names]

    def agree(ours: list, theirs: list) -> bool:
        reached = [family.logpdf(data, *params).sum() for (family, _), params in zip(peers, theirs, strict=True)]
        return all(fit.log_likelihood_ >= other - 1e-6 for fit, other in zip(ours, reached, strict=True))

    return Job(
        f"ML of gamma, Weibull, lognormal, t and GEV: {rows:,} values",
        lambda: [densitas.Parametric(name).fit(data) for name in names],
        "SciPy",
        lambda: [family.fit(data, **options) for family, options in peers],
        agree,
        target,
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


def ranking(rows: int, target: float) -> Job:
    from fitter import Fitter

    data = skewed(rows)

    def peer() -> Fitter:
        fitter = Fitter(data, distributions=[name for name, _ in PEERS.values()], timeout=600)
        fitter.fit()
        return fitter

    def agree(ours: densitas.Parametric, theirs: Fitter) -> bool:
        # fitter also frees every location, which buys it a nat or two.
        best = max(getattr(stats, name).logpdf(data, *params).sum() for name, params in theirs.fitted_param.items())
        return ours.family_ == "gamma" and len(ours.ranking_) == len(PEERS) and ours.log_likelihood_ > best - 5

    name = f"Ranking {len(PEERS)} families: {rows:,} values"
    return Job(name, lambda: densitas.Parametric(list(PEERS)).fit(data), "fitter", peer, agree, target)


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


def bayesian_normal(rows: int) -> Job:
    data = stream().normal(50, 8, rows)
    return Job(
        f"A normal's posterior, with intervals: {rows:,} values",
        lambda: densitas.Parametric("normal", "bayes").fit(data).confidence_interval(0.9),
        "SciPy's bayes_mvs",
        lambda: stats.bayes_mvs(data, 0.9),
        lambda ours, peer: np.allclose([ours["mean"], ours["sd"]], [peer[0].minmax, peer[2].minmax], rtol=0.01),
    )


def multivariate_normal(rows: int) -> Job:
    data = clusters(rows, 10, 3)
    return Job(
        f"Multivariate normal, fitted and scored: {rows:,} x 10",
        lambda: densitas.Parametric("multivariate_normal").fit(data).score_samples(data),
        "SciPy",
        lambda: stats.multivariate_normal(*stats.multivariate_normal.fit(data)).logpdf(data),
        np.allclose,
    )


def family_queries(count: int) -> Job:
    shares = stream().random(count)
    ours, peer = densitas.Weibull(1.5, 3), stats.weibull_min(1.5, scale=3)
    return Job(
        f"A Weibull's quantiles, CDF and density: {count:,} points",
        lambda: (x := ours.quantile(shares), ours.cdf(x), ours.pdf(x)),
        "SciPy",
        lambda: (x := peer.ppf(shares), peer.cdf(x), peer.pdf(x)),
        np.allclose,
    )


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
    yield five_families(100_000, target=20)
    yield five_families(1_000, target=2)
    yield censored(100_000, target=2)
    yield ranking(100_000, target=10)
    yield ranking(2_000, target=10)
    yield from map(bayesian_normal, (100, 1_000_000))
    yield from map(multivariate_normal, (200, 500_000))
    yield from map(family_queries, (10, 1_000_000))
    yield from map(test_of_fit, (300, 20_000))
    yield rates(10_000, 30, target=1)
    yield rates(10_000, 5_000, target=1)
