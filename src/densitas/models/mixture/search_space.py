"""What every search over mixtures needs: rows to choose on, starts, a merit, and the last steps on all rows."""

import numpy as np

from densitas.models.mixture.data import MixtureData
from densitas.models.mixture.em import Run, climb
from densitas.models.mixture.factors import problem_for
from densitas.models.mixture.patterns import Part, by_pattern
from densitas.models.mixture.problem import MixtureProblem
from densitas.models.mixture.seeding import Seeder, resample
from densitas.models.mixture.tiles import StandardRows, Tiles
from densitas.numerics.arrays import Floats

_SEEDING_ROWS = 3000
_CHOOSING_ROWS = 20_000


class SearchSpace:
    """`weight` is that of the rows that problems are posed on, which on a large table are a sample.

    Taking rows `by_patterns` is quicker. With rounded numbers it gives a slightly closer bound on the likelihood than
    batches of the same rows do, so it is not for a fit that must agree with those.
    """

    def __init__(
        self, data: MixtureData, rng: np.random.Generator, may_sample: bool = True, by_patterns: bool = False
    ) -> None:
        def parts(rows: StandardRows) -> list[Part]:
            return by_pattern(rows) if by_patterns and data.form.blocks[1] > 1 else [Part(Tiles.of(rows))]

        self._form, self._seed = data.form, int(rng.integers(2**63))
        self.total = self.weight = float(data.rows.weights.sum())
        self._all_parts = self._parts = parts(data.rows)
        self.seeder = Seeder(resample(data.rows, _SEEDING_ROWS), data.form.variances, data.form.label_shares, rng)
        if may_sample and len(data.rows.weights) > 1.5 * _CHOOSING_ROWS:
            sample, self.weight = resample(data.rows, _CHOOSING_ROWS), _CHOOSING_ROWS
            self._parts = parts(sample._replace(weights=sample.weights * (self.weight / self.total)))

    @property
    def is_sampled(self) -> bool:
        return self._parts is not self._all_parts

    def problem(self, components: int) -> MixtureProblem:
        return problem_for(self._parts, self._form, components)

    def rng(self, *purpose: int) -> np.random.Generator:
        """A stream that depends on what it is for, and not on the order in which threads ask."""
        return np.random.default_rng([self._seed, *purpose])

    def merit(self, problem: MixtureProblem, parameters: Floats, cost: float) -> float:
        """The log-likelihood of all rows, less `cost` for each free parameter."""
        free = self._form.free_parameters(problem.components)
        log_likelihood = problem.statistics(problem.unpack(parameters)).log_likelihood
        # On a sample, part of the gain is overfitting that the whole data would not repeat.
        return (log_likelihood - free / 2) * self.total / self.weight + free / 2 - cost * free

    def on_all_rows(self, components: int, run: Run, max_steps: int, tolerance: float) -> tuple[MixtureProblem, Run]:
        problem = problem_for(self._all_parts, self._form, components)
        start = Run(run.parameters) if self.is_sampled else Run(run.parameters, run.steps, False, run.objectives)
        return problem, climb(problem, start, max_steps, tolerance * self.total)
