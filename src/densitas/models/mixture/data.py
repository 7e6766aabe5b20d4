"""Between a schema's matrix and the standardised rows that EM works on: there with the data, back with the law."""

from typing import get_args

import numpy as np

from densitas.core import shapes as warps
from densitas.core.law import Law
from densitas.core.warp import Warped
from densitas.errors import DensitasError, check_choice, is_number
from densitas.models.mixture.factors import factor_count
from densitas.models.mixture.law import GaussianMixture
from densitas.models.mixture.problem import Covariance, MixtureForm, Parameters
from densitas.models.mixture.tiles import StandardRows
from densitas.numerics.arrays import Floats
from densitas.numerics.gaussian import interval_moments
from densitas.table.columns import PRECISION, Number
from densitas.table.training import Sample, label_shares


class MixtureData:
    """Training rows as EM takes them, and the form of mixture to fit. The schema must have no point masses."""

    def __init__(self, sample: Sample, covariance: str, warp: bool, shrinkage: float, has_prior: bool = True) -> None:
        covariance = "diagonal" if covariance == "diag" else covariance  # scikit-learn's spelling
        check_choice("covariance", covariance, get_args(Covariance.__value__))
        check_choice("warp", warp, (False, True))
        if not (is_number(shrinkage) and 1 <= shrinkage < np.inf):
            raise DensitasError(f"shrinkage must be a number of at least 1, not {shrinkage!r}.")
        self.coding = Coding(sample, warp, is_spherical=covariance == "spherical")
        self.rows = values, blur, _, weights = self.coding.rows(sample.matrix, sample.weights)
        levels = self.coding.levels
        each = [label_shares(column, sample.matrix[:, j], weights) for j, column in sample.schema.labels.items()]
        shares = np.concatenate([np.empty(0), *each])
        variances = np.array([_predictive_variance(x, b, weights) for x, b in zip(values.T, blur.T, strict=True)])
        factors = factor_count(self.rows) if covariance == "factor" and len(variances) > 1 else 0
        self.form = MixtureForm(covariance, factors, float(shrinkage) * has_prior, variances, shares, levels.cumsum())
        self.coding.form = self.form


class Coding:
    """Each column's warp and scale, as a sample chose them."""

    form: MixtureForm

    def __init__(self, sample: Sample, warp: bool, is_spherical: bool) -> None:
        columns = sample.schema.numbers
        # Coarse cells go last, where taking them one at a time is closest to exact.
        self.numbers = sorted(columns, key=lambda j: round(columns[j].resolution / columns[j].spread, 9))
        self.labels = list(sample.schema.labels)
        self.levels = np.array([len(column.labels) for column in sample.schema.labels.values()], int)
        self._names = [columns[j].name for j in self.numbers]
        self._codes = [(column.name, label) for column in sample.schema.labels.values() for label in column.labels]
        # Bending a column that is a sum of others would break the sum.
        self._learned = {j: s.warp for j, s in warps.shapes_of(sample).items() if not columns[j].in_sum} if warp else {}
        chosen = {j: self._learned.get(j) or warps.fence(columns[j], sample.matrix[:, j]) for j in self.numbers}
        self._warps = {j: found for j, found in chosen.items() if found}
        scaled = [Number("") if j in self._learned else columns[j] for j in self.numbers]
        self._resolutions = [columns[j].resolution for j in self.numbers]
        self._centres, self._scales = np.array([c.centre for c in scaled]), np.array([c.spread for c in scaled])
        self._cells = np.array([column.resolution**2 / 12 for column in scaled])
        self._floors = np.maximum(self._cells, (PRECISION * self._scales) ** 2 / 12)
        if is_spherical and self.numbers:
            self._scales[:] = self._scales.mean()  # a sphere in the data's own units

    def rows(self, matrix: Floats, weights: Floats) -> StandardRows:
        values, blur = np.empty((2, len(self.numbers), len(matrix)))
        for place, (j, resolution) in enumerate(zip(self.numbers, self._resolutions, strict=True)):
            own, blur[place] = matrix[:, j], self._floors[place] / self._scales[place] ** 2
            if j not in self._learned:
                values[place] = (own - self._centres[place]) / self._scales[place]
            elif not resolution:
                values[place] = self._learned[j].exact(own)[0] / self._scales[place]
            else:  # a cell becomes the mean and variance of a standard normal within it
                distinct, places = np.unique(own, return_inverse=True)
                lower, upper, _ = self._learned[j].limits(distinct - resolution / 2, distinct + resolution / 2)
                _, mean, variance = interval_moments(lower, upper)
                values[place] = np.where(np.isnan(lower), np.nan, mean)[places] / self._scales[place]
                blur[place] += variance[places] / self._scales[place] ** 2
        starts = self.levels.cumsum() - self.levels
        codes = np.fmin(matrix[:, self.labels] + starts, self.levels.sum()).astype(np.int32)
        return StandardRows(values.T, blur.T, codes, weights)

    def carry_over(self, earlier: Coding, source: Parameters, target: Parameters) -> None:
        """Fill in `target` from parameters under an `earlier` coding, of at least these columns."""
        places, count = list(map(earlier._names.index, self._names)), len(source.log_weights)
        is_diagonal = earlier.form.blocks[1] == 1
        covariances = source.covariances[:, places] if is_diagonal else source.covariances[..., places, :][..., places]
        target.log_weights[:] = source.log_weights
        target.means[:] = source.means.reshape(count, -1)[:, places].reshape(target.means.shape)
        target.covariances[:] = covariances.reshape(target.covariances.shape)
        code_of = {label: code for code, label in enumerate(earlier._codes)}
        codes = np.array([code_of.get(label, -1) for label in self._codes], int)  # more rows may bring more labels
        target.log_labels[:, :-1] = np.where(codes < 0, np.log(self.form.label_shares), source.log_labels[:, codes])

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

    def law(self, mixture: Law) -> Law:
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
    if (absent := np.isnan(values)).any():
        values, blur, weights = values[~absent], blur[~absent], weights[~absent]
    total = weights.sum()
    if len(values) < 2 or not np.ptp(values):
        return 1.0
    variance = weights @ ((values - weights @ values / total) ** 2 + blur) / total
    return float(variance * (total + 1) / max(total - 3, 1))
