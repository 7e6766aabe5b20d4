import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pytest
from contract.models import fitted
from contract.subject import table
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from densitas import Mixture
from densitas.models.mixture.law import GaussianMixture
from densitas.numerics.moments import Moments
from densitas.numerics.scalar import fast_exp, fast_log, normal_interval, normal_interval_quantile
from densitas.table.evidence import Evidence

quick = settings(derandomize=True, deadline=None, max_examples=150)


@quick
@given(st.floats(-699, 700))
def test_fast_exp_and_log(x):
    assert fast_exp(x) == pytest.approx(np.exp(x), rel=2e-15)
    assert fast_log(np.exp(x)) == pytest.approx(np.log(np.exp(x)), rel=2e-15, abs=1e-16)


@quick
@given(st.floats(-60, 60), st.floats(-8, 2))
def test_normal_intervals_match_mpmath(low, log_width):
    high = low + 10**log_width
    with mpmath.workdps(60):
        a, b = mpmath.mpf(low), mpmath.mpf(high)
        mass = mpmath.ncdf(b) - mpmath.ncdf(a) if low < 0 else mpmath.ncdf(-a) - mpmath.ncdf(-b)
        mean = (mpmath.npdf(a) - mpmath.npdf(b)) / mass
        expected = [mpmath.log(mass), mean, 1 + (a * mpmath.npdf(a) - b * mpmath.npdf(b)) / mass - mean**2]
    assert_allclose(normal_interval(low, high), np.array(expected, float), atol=1e-8)


@quick
@given(st.floats(-40, 40), st.floats(0.01, 50), st.floats(0.001, 0.999))
def test_truncated_quantiles_match_scipy(low, width, share):
    expected = stats.truncnorm.ppf(share, low, low + width)
    assert normal_interval_quantile(low, low + width, share) == pytest.approx(expected, abs=1e-6)


@quick
@given(st.integers(0, 1000), st.integers(0, 30), st.sampled_from([0, 1.7e9]))
def test_merging_equals_concatenating(seed, cut, offset):
    rng = np.random.default_rng(seed)
    rows, weights = offset + rng.normal(size=(30, 3)), rng.random(30)
    merged = Moments.of(rows[:cut], weights[:cut]).merge(Moments.of(rows[cut:], weights[cut:]))
    assert_allclose(merged.mean, np.average(rows, 0, weights), rtol=1e-14, atol=1e-14)
    assert_allclose(
        merged.covariance, np.cov((rows - offset).T, aweights=weights, bias=True), atol=1e-6 if offset else 1e-13
    )


def gaussian(size, correlation):
    covariance = np.full((size, size), correlation) + (1 - correlation) * np.eye(size)
    law = GaussianMixture(np.ones(1), tuple(range(size)), np.zeros((1, 1, size)), covariance[None, None], (), ())
    oracle = stats.multivariate_normal(np.zeros(size), covariance, seed=0)
    oracle.abseps = oracle.releps = 1e-6
    return law, oracle


@pytest.mark.parametrize("size", [2, 3, 4, 6])
@pytest.mark.parametrize("correlation", [-0.15, 0.6, 0.95])
def test_boxes_match_scipy(size, correlation):
    law, peer = gaussian(size, correlation)
    rng = np.random.default_rng(size)
    lower = rng.uniform(-2, 0.3, size)
    upper = np.where(np.arange(size) % 2, np.inf, lower + 2)
    found = np.exp(law.log_prob(Evidence.between(lower[None], upper[None])))
    assert_allclose(found, peer.cdf(upper, lower_limit=lower), atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("width", [0.1, 0.5, 1.0])
def test_cells_are_close_to_their_exact_probability(width):
    law, peer = gaussian(2, 0.8)
    lower = np.floor(peer.rvs(30) / width) * width
    exact = [peer.cdf(corner + width, lower_limit=corner) for corner in lower]
    assert_allclose(law.log_prob(Evidence(lower, lower + width)), np.log(exact), atol=0.01)


_FRAME = table(50, 1).to_pandas()


def _score(seed):
    rows = np.random.default_rng(seed).normal(size=(30_000, 4))
    rows[:, 0] = rows[:, 0] > 0
    of_frame = fitted("latent-tree").score(_FRAME)
    return Mixture(6, n_init=1, max_iter=3, tol=0, random_state=0).fit(rows).score(rows), of_frame


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_kernels_work_after_a_fork_and_under_other_threads():
    expected = _score(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(_score, [0]).get(30) == expected
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(_score, [0, 0, 0])) == [expected] * 3


def test_the_cache_follows_helpers_in_other_files_and_is_optional(tmp_path):
    (tmp_path / "user.py").write_text(
        "from densitas.numerics.jit import jit\nfrom helper import value\n@jit\ndef call():\n    return value()\n"
    )

    def run(returned, cache):
        source = f"from densitas.numerics.jit import jit\n@jit\ndef value():\n    return {returned}\n"
        (tmp_path / "helper.py").write_text(source)
        command = [sys.executable, "-B", "-c", "import user; print(user.call())"]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True).stdout

    assert [run(1, tmp_path / "cache"), run(2, tmp_path / "cache"), run(3, tmp_path / "user.py/x")] == [
        "1\n",
        "2\n",
        "3\n",
    ]


def test_the_cache_survives_a_return_to_an_earlier_version(tmp_path):
    head = "from densitas.numerics.jit import jit\n"
    (tmp_path / "user.py").write_text(
        head + "from helper import twice\n@jit\ndef total(x):\n    return twice(x).sum()\n"
    )
    helper = tmp_path / "helper.py"

    def run(version, calls):
        helper.write_text(head + f"@jit\ndef twice(x):\n    return x + x  # version {version}\n")
        os.utime(helper, (1e9 + version, 1e9 + version))  # older Numbas go by the file's time
        script = f"import numpy; from user import *; x = numpy.ones(1); print({calls})"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", script]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True).stdout

    run(1, "twice(x), total(x)")
    run(2, "twice(x)")
    assert [run(1, "total(x), twice(x)") for _ in range(2)] == ["2.0 [2.]\n"] * 2
