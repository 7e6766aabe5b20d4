"""Mixtures whose covariances are a few factors plus noise in each column, for when rows are few."""

import numpy as np

from densitas.models.mixture.problem import MixtureForm, MixtureProblem, Statistics
from densitas.models.mixture.tiles import StandardRows, Tiles
from densitas.numerics.arrays import Floats

_LEAST_NOISE = 1e-4  # of a column's variance


def factor_count(rows: StandardRows) -> int:
    """How many eigenvalues of the correlation matrix stand above what noise gives (the Marchenko-Pastur edge)."""
    seen = ~np.isnan(rows.values)
    values = np.nan_to_num(rows.values)
    centred = (
        (values - rows.weights @ values / np.maximum(rows.weights @ seen, 1e-300))
        * seen
        * np.sqrt(rows.weights)[:, None]
    )
    eigenvalues = np.linalg.svdvals(centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)) ** 2
    columns, count = values.shape[1], 1
    while count < min(len(eigenvalues) - 1, columns // 2):
        noise = eigenvalues[count:].sum() / (columns - count)
        if eigenvalues[count] < 1.1 * noise * (1 + np.sqrt(columns / rows.weights.sum())) ** 2:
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


def problem_for(tiles: Tiles | None, form: MixtureForm, components: int) -> MixtureProblem:
    return (FactorProblem if form.factors else MixtureProblem)(tiles, form, components)
