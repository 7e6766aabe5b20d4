"""The kernel density estimator."""

from typing import Any, Literal

import numpy as np

from densitas.core.estimator import LawEstimator
from densitas.core.law import Law
from densitas.errors import DensitasError, check_choice, check_count, is_number, listing
from densitas.models.kde.bandwidth import RULES
from densitas.models.kde.fitting import KernelSettings, fit_kernels
from densitas.models.kde.shapes import SHAPES
from densitas.numerics.arrays import Floats
from densitas.table.inference import SchemaLike
from densitas.table.schema import Schema
from densitas.table.training import Sample

_OTHER_NAMES = {"tophat": "uniform", "linear": "triangular", "quartic": "biweight"}


class KernelDensity(LawEstimator):
    """A kernel density estimate of numbers, labels and missing values, with kernels reflected at each column's bounds.

    Parameters
    ----------
    bandwidth
        "cv" maximises the leave-one-out likelihood. "adaptive" does too, and widens each row's kernel with the
        distance to its neighbours. "scott", "silverman" and "sheather_jones" are rules. A number is the kernel's sd
        in the data's units; a list or a dict by name has one for each number; a matrix is the kernel's covariance.
    kernel
        "gaussian", "epanechnikov", "uniform", "triangular", "biweight", "triweight", "tricube" or "cosine".
    k
        Which neighbour's distance an adaptive bandwidth follows.
    repeats
        Whether to learn a share of rows that are exact copies of others. It applies where all numbers are rounded.
    tol
        The most that a log-density may differ from the sum over every row. A looser one can be faster,
        and a tighter one rules out the linear-time algorithms.
    schema
        A `Schema`, a dict of overrides, or "continuous" to take every number as exact and unbounded.

    Attributes
    ----------
    distribution_
        The fitted `Distribution`.
    bandwidth_
        The kernel's sd: a float if the table has one number, and otherwise an array with one for each.
        If it is adaptive, that of a typical row.
    smoothing_
        By label column: from 0, where a row's kernel keeps to its label, to 1, where the label is ignored.
    sensitivity_, repeat_share_
        The power of the neighbour's distance that an adaptive bandwidth follows, and the share given to copies.
    """

    def __init__(
        self,
        bandwidth: Any = "cv",
        *,
        kernel: str = "gaussian",
        k: int | Literal["auto"] = "auto",
        repeats: bool = False,
        tol: float = 1e-6,
        schema: SchemaLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.k = k
        self.repeats = repeats
        self.tol = tol
        self.schema = schema
        self.n_jobs = n_jobs

    def _learn(self, sample: Sample, rng: np.random.Generator) -> Law:
        law, choice = fit_kernels(sample, self._settings(sample))
        sds = choice.bandwidths[list(sample.schema.numbers)]
        self.bandwidth_: float | Floats = float(sds[0]) if len(sds) == 1 else sds
        self.smoothing_ = {column.name: float(choice.bandwidths[j]) for j, column in sample.schema.labels.items()}
        self.sensitivity_, self.repeat_share_ = choice.sensitivity, choice.repeats * bool(self.repeats)
        return law

    def describe(self) -> str:
        how = f"{self.bandwidth} bandwidth" if isinstance(self.bandwidth, str) else "given bandwidth"
        value = f" {self.bandwidth_:.3g}" if isinstance(self.bandwidth_, float) else "s"
        return f"{self.kernel} kernel, {how}{value}" + f", {self.repeat_share_:.0%} repeats" * (self.repeat_share_ > 0)

    def _settings(self, sample: Sample) -> KernelSettings:
        check_choice("kernel", self.kernel, [*SHAPES, *_OTHER_NAMES])
        check_choice("repeats", self.repeats, (False, True))
        check_count("k", self.k, otherwise="auto")
        if self.k != "auto" and self.k > (rows := round(sample.weights.sum())):
            raise DensitasError(f"k is {self.k}, but there are only {rows} rows. Lower it, or leave it at 'auto'.")
        if not (is_number(self.tol) and 0 <= self.tol < 1):
            raise DensitasError(f"tol must be a number of at least 0 and below 1, not {self.tol!r}.")
        bandwidth, kernel = self.bandwidth, _OTHER_NAMES.get(self.kernel, self.kernel)
        if isinstance(bandwidth, str):
            check_choice("bandwidth", bandwidth, ["cv", "adaptive", *RULES])
        elif (bandwidth := _given_bandwidth(bandwidth, sample.schema)).ndim == 2 and kernel != "gaussian":
            raise DensitasError("A bandwidth matrix needs kernel='gaussian'. Use it, or one bandwidth for each column.")
        k = None if self.k == "auto" else int(self.k)
        return KernelSettings(bandwidth, kernel, k, bool(self.repeats), float(self.tol))


def _given_bandwidth(given: Any, schema: Schema) -> Floats:
    """One sd for each number, or their covariance matrix."""
    names = [column.name for column in schema.numbers.values()]
    if hasattr(given, "keys") and np.ndim(given) < 2:
        by_name = {str(name): value for name, value in dict(given).items()}
        if set(by_name) != set(names):
            raise DensitasError(f"bandwidth names {listing(by_name)}, but needs one for each number: {listing(names)}.")
        given = [by_name[name] for name in names]
    try:
        values = np.array(given, float)
    except (TypeError, ValueError) as error:
        raise DensitasError(f"bandwidth must be a name such as 'cv', a number or an array, not {given!r}.") from error
    count = len(names)
    if values.shape not in ((), (count,), (count, count)):
        raise DensitasError(
            f"bandwidth has shape {values.shape}, but the table has {count} column(s) of numbers: {listing(names)}. "
            f"Give one number, one for each, or a {count} x {count} matrix."
        )
    diagonal = np.diag(values) if values.ndim == 2 else values
    if not (np.isfinite(values).all() and (diagonal > 0).all()) or isinstance(given, bool):
        shown = "on its diagonal" if values.ndim == 2 else f"everywhere, not {given!r}"
        raise DensitasError(f"bandwidth must be positive and finite {shown}. Leave it at 'cv' to have it chosen.")
    if values.ndim < 2:
        return np.broadcast_to(values, count)
    correlations = values / np.sqrt(diagonal) / np.sqrt(diagonal)[:, None]
    if not np.allclose(correlations, correlations.T) or np.linalg.eigvalsh(correlations).min(initial=1) < 1e-12:
        raise DensitasError("A bandwidth matrix is the kernel's covariance: make it symmetric and positive definite.")
    return (values + values.T) / 2
