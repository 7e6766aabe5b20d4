"""Fitting a mixture: restarts, and the choice of how many components."""

import math
from dataclasses import dataclass

import numpy as np

from densitas.errors import DensitasError
from densitas.models.mixture.data import MixtureData
from densitas.models.mixture.em import Run, climb
from densitas.models.mixture.problem import MixtureProblem, Parameters
from densitas.models.mixture.refiner import MixtureRefiner
from densitas.models.mixture.search_space import SearchSpace
from densitas.numerics.clock import out_of_time
from densitas.numerics.threads import parallel_map, thread_limit

_LADDER = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_RESTART_WORK = 6e6  # what one step of all restarts together may cost
_FIRST_RESTARTS, _MOST_RESTARTS = 6, 24
_WORTH_THREADS = 5e5  # the work of one step; with less, threads only queue for the interpreter
_TRIAL_STEPS = 12
_PATIENCE = 2


@dataclass(frozen=True)
class EMSettings:
    """`components` and `restarts` are None where they are to be chosen. `tolerance` is in nats a row."""

    components: int | None
    criterion: str
    restarts: int | None
    max_steps: int
    tolerance: float


@dataclass(frozen=True, eq=False)
class MixtureFit:
    problem: MixtureProblem
    run: Run
    is_sound: bool  # False if maximum likelihood has put a spike on a few rows

    @property
    def parameters(self) -> Parameters:
        return self.problem.unpack(self.run.parameters)

    def refiner(self, data: MixtureData) -> MixtureRefiner:
        return MixtureRefiner(data.coding, ((self.problem.components, self.run.parameters),))


def fit_mixture(data: MixtureData, settings: EMSettings, rng: np.random.Generator) -> MixtureFit:
    _check_enough_rows(data, settings.components or 1)
    search = _Search(data, settings, rng)
    fit = search.best_of_restarts(settings.components) if settings.components else search.best_size()
    return search.finished(fit)


def _check_enough_rows(data: MixtureData, components: int) -> None:
    rows, size = len(data.rows.weights), data.form.blocks[1]
    if components > rows:
        raise DensitasError(f"n_components={components} is more than the {rows} rows. Ask for fewer.")
    needed = components + size if data.form.covariance == "tied" else components * (size + 1)
    if data.coding.numbers and not data.form.has_prior and rows < needed:
        raise DensitasError(
            f"Maximum likelihood needs at least {needed} rows for {components} component(s) with a "
            f"{data.form.covariance} covariance of {len(data.coding.numbers)} columns, and there are {rows}. "
            "Use method='map'."
        )


class _Search:
    def __init__(self, data: MixtureData, settings: EMSettings, rng: np.random.Generator) -> None:
        self._data, self._settings = data, settings
        self._space = SearchSpace(data, rng, may_sample=settings.tolerance > 0)
        self._cost = math.log(self._space.total) / 2 if settings.criterion == "bic" else 1.0  # of a parameter
        self._singular = 0
        if not data.form.has_prior and settings.components != 1:
            self._singular = data.coding.collapsed_directions(self.best_of_restarts(1).parameters)

    def best_size(self) -> MixtureFit:
        """Climb a ladder of sizes until the criterion stops improving, then try those between the best rungs.

        Each size first gets a few starts. Only those that come near the best get the rest.
        """
        fits: dict[int, tuple[float, MixtureFit]] = {}

        def best_with(components: int) -> int:
            if components not in fits:
                fit = self.best_of_restarts(components, slice(_FIRST_RESTARTS))
                fits[components] = self._merit(fit), fit
            return max(fits, key=lambda size: fits[size][0])

        most = max(1, min(int(self._space.total) // 4, len(self._data.rows.weights)))
        for rung, components in enumerate(size for size in _LADDER if size <= most):
            best = best_with(components)
            if rung - _LADDER.index(best) >= _PATIENCE or out_of_time():
                break
        while self._settings.criterion == "bic" and (
            untried := [
                size for size in (best - 1, best + 1) if 1 <= size <= min(most, _LADDER[-1]) and size not in fits
            ]
        ):
            best = best_with(untried[0])
        form = self._data.form
        near = fits[best][0] - self._cost * (form.free_parameters(2) - form.free_parameters(1)) / 2
        contenders = [fit for merit, fit in fits.values() if merit >= near]
        rest, sizes = slice(_FIRST_RESTARTS, None), [fit.problem.components for fit in contenders]
        contenders += [
            self.best_of_restarts(size, rest) for size in sizes if self._starts(size)[rest] and not out_of_time()
        ]
        return max(contenders, key=self._merit)

    def _merit(self, fit: MixtureFit) -> float:
        return self._space.merit(fit.problem, fit.run.parameters, self._cost) if fit.is_sound else -math.inf

    def _starts(self, components: int) -> range:
        affordable = int(_RESTART_WORK / (self._space.weight * self._data.form.work(components)))
        usual = min(max(affordable, 2), _MOST_RESTARTS) if self._settings.tolerance else 1
        return range(1 if components == 1 else self._settings.restarts or usual)

    def best_of_restarts(self, components: int, which: slice = slice(None)) -> MixtureFit:
        """A few steps from each start, then the most promising ones to rough convergence."""
        problem, settings, starts = self._space.problem(components), self._settings, self._starts(components)[which]
        rough = 30 * settings.tolerance * self._space.weight

        def trial(index: int) -> MixtureFit:
            start = self._space.seeder.start(problem, self._space.rng(components, index), index % 2 == 0)
            steps = (
                min(_TRIAL_STEPS, settings.max_steps) if len(starts) > 1 and settings.tolerance else settings.max_steps
            )
            return self._continued(problem, Run(start), steps, rough)

        def rank(fit: MixtureFit) -> tuple[bool, float]:
            return fit.is_sound, fit.run.objective

        is_worth_threads = self._space.weight * self._data.form.work(components) > _WORTH_THREADS
        with thread_limit(None if is_worth_threads else 1):
            trials = sorted(parallel_map(trial, starts), key=rank, reverse=True)
            finalists = trials[: 1 + len(starts) // 4]
            return max(
                parallel_map(lambda fit: self._continued(problem, fit.run, settings.max_steps, rough), finalists),
                key=rank,
            )

    def finished(self, fit: MixtureFit) -> MixtureFit:
        """The fit converged in full, on all rows."""
        if not self._settings.tolerance:
            return fit
        settings = self._settings
        return self._judged(
            *self._space.on_all_rows(fit.problem.components, fit.run, settings.max_steps, settings.tolerance)
        )

    def _continued(self, problem: MixtureProblem, run: Run, max_steps: int, tolerance: float) -> MixtureFit:
        return self._judged(problem, run if run.converged else climb(problem, run, max_steps, tolerance))

    def _judged(self, problem: MixtureProblem, run: Run) -> MixtureFit:
        is_sound = math.isfinite(run.objective)
        if is_sound and problem.components > 1 and self._data.coding.numbers and not self._data.form.has_prior:
            parameters, form = problem.unpack(run.parameters), self._data.form
            needed = 0 if form.covariance == "tied" else form.blocks[1] + 1
            is_sound = self._data.coding.collapsed_directions(parameters) <= self._singular
            is_sound &= bool(np.exp(parameters.log_weights.min()) * self._space.weight >= needed)
        return MixtureFit(problem, run, is_sound)
