"""Between a schema's matrix and the standardised rows that EM works on: there with the data, back with the law."""

from typing import Any, get_args

import numpy as np

from densitas.distributions.law import Law
from densitas.distributions.mixture import GaussianMixture
from densitas.distributions.warp import Warp, Warped
from densitas.errors import DensitasError, check_choice, is_number
from densitas.learning import warps
from densitas.learning.factors import factor_count
from densitas.learning.mixture_problem import Covariance, Form, Parameters
from densitas.learning.tiles import Rows
from densitas.numerics.arrays import Floats
from densitas.numerics.gaussian import interval_moments
from densitas.table.columns import PRECISION, Number
from densitas.table.training import Sample


class MixtureData:
    """Training rows, and the form of mixture to fit to them. The schema must have no point masses."""

    def __init__(self, sample: Sample, covariance: str, warp: bool, shrinkage: float, has_prior: bool = True) -> None:
        covariance = "diagonal" if covariance == "diag" else covariance  # scikit-learn's spelling
        check_choice("covariance", covariance, get_args(Covariance))
        check_choice("warp", warp, (False, True))
        if not (is_number(shrinkage) and 1 <= shrinkage < np.inf):
            raise DensitasError(f"shrinkage must be a number of at least 1, not {shrinkage!r}.")
        schema, matrix, weights = sample.schema, sample.matrix, sample.weights
        # Coarse cells go last, where taking them one at a time is closest to exact.
        self.numbers = sorted(
            schema.numbers, key=lambda j: round(schema.numbers[j].resolution / schema.numbers[j].spread, 9)
        )
        self.labels = list(schema.labels)
        self._warps: dict[int, Warp] = {}
        values, blur = np.empty((2, len(self.numbers), len(matrix)))
        self._centres, self._scales, self._floors, self._cells = np.empty((4, len(self.numbers)))
        shapes = warps.shapes_of(sample) if warp else {}
        for place, j in enumerate(self.numbers):
            # Bending a column that is a sum of others would break the sum.
            learned = shapes[j].warp if warp and not schema.numbers[j].in_sum else None
            values[place], blur[place] = self._add_number(place, j, schema.numbers[j], matrix[:, j], learned)
        if covariance == "spherical" and self.numbers:
            self._scales[:] = self._scales.mean()  # a sphere in the data's own units
        values -= self._centres[:, None]
        values /= self._scales[:, None]
        blur /= self._scales[:, None] ** 2

        levels = np.array([len(column.labels) for column in schema.labels.values()], int)
        ends = levels.cumsum()
        codes = np.nan_to_num(matrix[:, self.labels] + (ends - levels), nan=levels.sum()).astype(np.int32)
        counts = 0.5 + np.bincount(codes.ravel(), np.repeat(weights, len(levels)), levels.sum() + 1)[:-1]
        shares: Any = counts / np.repeat(np.add.reduceat(counts, ends - levels), levels) if len(levels) else counts
        self.rows = Rows(values.T, blur.T, codes, weights)
        variances = np.array([_predictive_variance(x, b, weights) for x, b in zip(values, blur, strict=True)])
        factors = factor_count(self.rows) if covariance == "factor" and len(self.numbers) > 1 else 0
        self.form = Form(covariance, factors, float(shrinkage) * has_prior, variances, shares, ends)

    def _add_number(
        self, place: int, j: int, column: Number, values: Floats, learned: Warp | None
    ) -> tuple[Floats, Floats | float]:
        """Choose a column's warp and scale. Returns where each value lies, and the variance of that."""
        if chosen := learned or warps.fence(column, values):
            self._warps[j] = chosen
        self._centres[place], self._scales[place] = (0.0, 1.0) if learned else (column.centre, column.spread)
        self._cells[place] = 0.0 if learned else column.resolution**2 / 12
        self._floors[place] = max(self._cells[place], (PRECISION * self._scales[place]) ** 2 / 12)
        if not learned:
            return values, self._floors[place]
        lower, upper, _ = learned.limits(values - column.resolution / 2, values + column.resolution / 2)
        _, mean, variance = interval_moments(lower, upper)
        return np.where(np.isnan(values), np.nan, mean), variance + self._floors[place]

    def collapsed_directions(self, parameters: Parameters) -> int:
        """The most directions in which any one component has shrunk to the precision of unrounded numbers."""
        floors = np.where(self._cells > 0, 1e-30, self._floors / self._scales**2)
        roots = np.sqrt(np.maximum(floors, 1e-14)).reshape(self.form.blocks)
        ratios = np.linalg.eigvalsh(parameters.covariances / (roots[:, :, None] * roots[:, None, :]))
        return int((ratios < 10).sum((1, 2)).max())

    def mixture(self, parameters: Parameters) -> GaussianMixture:
        """The fitted mixture, over the warped columns in their own units."""
        centres, scales = self._centres.reshape(self.form.blocks), self._scales.reshape(self.form.blocks)
        covariances = self._deblurred(parameters.covariances) * scales[:, :, None] * scales[:, None, :]
        tables = np.split(np.exp(parameters.log_labels), self.form.label_ends, axis=1)[:-1]
        weights, means = np.exp(parameters.log_weights), centres + parameters.means * scales
        return GaussianMixture(weights, tuple(self.numbers), means, covariances, tuple(self.labels), tuple(tables))

    def law(self, mixture: GaussianMixture) -> Law:
        return Warped(mixture, tuple(self._warps), tuple(self._warps.values())) if self._warps else mixture

    def _deblurred(self, covariances: Floats) -> Floats:
        """Take rounding back out: training added a cell's variance to values that carried it already (Sheppard).

        In a direction where cells dominate, half of the variance stays, which keeps most mass in one cell.
        """
        excess = ((self._floors + self._cells) / self._scales**2).reshape(self.form.blocks)
        if self.form.covariance == "spherical" and self.numbers:
            excess = np.full_like(excess, excess.mean())
        roots = np.sqrt(excess)
        lower = np.linalg.cholesky(covariances)
        whitened = np.linalg.solve(lower, roots[:, :, None] * np.eye(roots.shape[1]))
        shares, directions = np.linalg.eigh(whitened @ whitened.swapaxes(-1, -2))
        left = np.where(shares < 0.5, 1 - shares, 0.5 / np.maximum(shares, 1))
        factor = lower @ directions * np.sqrt(left)[..., None, :]
        return factor @ factor.swapaxes(-1, -2)


def _predictive_variance(values: Floats, blur: Floats, weights: Floats) -> float:
    """The variance to expect of a new value about the mean of these, which is wider when they are few."""
    if (gaps := np.isnan(values)).any():
        values, blur, weights = values[~gaps], blur[~gaps], weights[~gaps]
    total = weights.sum()
    if len(values) < 2 or not np.ptp(values):
        return 1.0
    variance = weights @ ((values - weights @ values / total) ** 2 + blur) / total
    return float(variance * (total + 1) / max(total - 3, 1))
