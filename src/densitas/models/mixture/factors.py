"""Mixtures whose covariances are a few factors plus noise in each column, for when rows are few."""

from collections.abc import Sequence

import numpy as np

from densitas.models.mixture.patterns import Part
from densitas.models.mixture.problem import MixtureForm, MixtureProblem, Statistics
from densitas.models.mixture.tiles import StandardRows
from densitas.numerics.arrays import Floats

_LEAST_NOISE = 1e-4  # of a column's variance


def factor_count(rows: StandardRows, evens_noise: bool = False) -> int:
    """How many eigenvalues of the correlation matrix stand above what noise gives (the Marchenko-Pastur edge).

    That edge is for equal noise in all columns. With many, `evens_noise` scales each by its own, and counts again.
    """
    seen, values, total = ~np.isnan(rows.values), np.nan_to_num(rows.values), rows.weights.sum()
    means = rows.weights @ values / np.maximum(rows.weights @ seen, 1e-300)
    scaled = (values - means) * seen * np.sqrt(rows.weights)[:, None]
    scaled /= np.maximum(np.linalg.norm(scaled, axis=0), 1e-300)
    if not evens_noise:
        return _above_noise(np.linalg.svdvals(scaled) ** 2, values.shape[1], total)
    _, sizes, axes = np.linalg.svd(scaled, full_matrices=False)
    count = _above_noise(sizes**2, values.shape[1], total)
    noise = np.maximum(sizes[count:] ** 2 @ axes[count:] ** 2, _LEAST_NOISE)
    return min(count, _above_noise(np.linalg.svdvals(scaled / np.sqrt(noise)) ** 2, values.shape[1], total))


def _above_noise(eigenvalues: Floats, columns: int, rows: float) -> int:
    count = 1
    while count < min(len(eigenvalues) - 1, columns // 2):
        noise = eigenvalues[count:].sum() / (columns - count)
        if eigenvalues[count] < 1.1 * noise * (1 + np.sqrt(columns / rows)) ** 2:
            break
        count += 1
    return count


class FactorProblem(MixtureProblem):
    """Each M step is the full one, followed by one step of factor analysis on its result."""

    def maximise(self, parameters: Floats, statistics: Statistics) -> tuple[float, Floats]:
        objective, following = super().maximise(parameters, statistics)
        if np.isfinite(objective):
            self._project(following, self.unpack(parameters).log_noise)
        return objective, following

    def normalised(self, parameters: Floats) -> Floats:
        self._project(parameters, self.unpack(parameters).log_noise)
        return super().normalised(parameters)

    def _project(self, parameters: Floats, log_noise: Floats) -> None:
        """The best loadings for the given noise, and then the noise that they leave."""
        new = self.unpack(parameters)
        full, sds = new.covariances[:, 0], np.exp(np.clip(log_noise, -60, 60) / 2)
        sizes, directions = np.linalg.eigh(full / (sds[:, :, None] * sds[:, None, :]))
        strengths = np.sqrt(np.maximum(sizes[:, None, -self.form.factors :] - 1, 0))
        loadings = sds[:, :, None] * directions[:, :, -self.form.factors :] * strengths
        variances = np.abs(np.einsum("kii->ki", full))
        noise = np.maximum(variances - (loadings**2).sum(2), _LEAST_NOISE * variances)
        full[:] = loadings @ loadings.swapaxes(1, 2) + noise[:, :, None] * np.eye(full.shape[1])
        new.log_noise[:] = np.log(noise)


def problem_for(parts: Sequence[Part], form: MixtureForm, components: int) -> MixtureProblem:
    return (FactorProblem if form.factors else MixtureProblem)(parts, form, components)
