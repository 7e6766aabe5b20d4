"""Growing mixtures by doubling their components, each from the fit before it."""

import math

import numpy as np

from densitas.models.mixture.data import MixtureData
from densitas.models.mixture.em import Run, climb
from densitas.models.mixture.factors import problem_for
from densitas.models.mixture.problem import MixtureProblem
from densitas.models.mixture.refiner import MixtureRefiner
from densitas.models.mixture.search_space import SearchSpace
from densitas.models.mixture.seeding import split_start
from densitas.numerics.arrays import Floats
from densitas.numerics.clock import out_of_time
from densitas.numerics.threads import parallel_map

_MOST_COMPONENTS = 128
_MOST_WORK = 5e8  # multiplications in one step
_STEPS, _LAST_STEPS, _STEPS_ON_ALL_ROWS = 12, 15, 6
_SLOWEST = 0.1
_FEW_ROWS = 1500  # these settle in fewer steps
_TOLERANCE = 1e-3  # nats a row; an average gains little from its members' last digits


def grow_mixtures(data: MixtureData, chains: int, rng: np.random.Generator) -> MixtureRefiner:
    """One chain grows until AIC turns, and the others to about that size. Returns the fits that are near it."""
    space = SearchSpace(data, rng, by_patterns=True)
    affordable = _MOST_WORK / (space.weight * data.form.work(1) / 3)
    most = int(max(1, min(_MOST_COMPONENTS, space.total / 8, len(data.rows.weights) / 2, affordable)))
    # Where most numbers are missing, EM crawls, and a row holds few of the pairs that there are nats to gain from.
    missing = np.isnan(data.rows.values).sum() / max(data.rows.values.size, 1)
    pace = float(np.clip(2 * (1 - missing), _SLOWEST, 1))

    def grown(chain: int, size: int, smaller: tuple[MixtureProblem, Run] | None) -> tuple[MixtureProblem, Run]:
        problem, stream = space.problem(size), space.rng(chain, size)
        if smaller is None:
            start = space.seeder.start(problem, stream, settle=True)
        else:
            start = split_start(smaller[0].unpack(smaller[1].parameters), problem, stream)
        steps = 200 if size == 1 else _STEPS if 2 * size <= most else _LAST_STEPS
        steps -= 3 * (space.weight < _FEW_ROWS)
        return problem, climb(problem, Run(start), round(steps / pace), _TOLERANCE * pace**2 * space.weight)

    fits, merits = [grown(0, 1, None)], list[float]()
    while True:
        merits.append(space.merit(fits[-1][0], fits[-1][1].parameters, cost=1.0))
        best = 2 ** int(np.nanargmax(merits))
        # Two components can do no better than one where four do: on a ring, say.
        if fits[-1][0].components > max(best, 2) or 2 * fits[-1][0].components > most or out_of_time():
            break
        # Splitting is blind, so the first few components come from k-means.
        fits.append(grown(0, 2 * fits[-1][0].components, fits[-1] if len(fits) > 2 else None))

    def chain(index: int) -> list[tuple[MixtureProblem, Run]]:
        size, found = 2 * index + 1, list[tuple[MixtureProblem, Run]]()
        while size <= min(most, 2 * best) and not out_of_time():
            found.append(grown(index, size, found[-1] if found else None))
            size *= 2
        return found

    fits += [fit for found in parallel_map(chain, range(1, chains)) for fit in found]

    members = []
    for problem, run in fits:
        if 0.6 * best <= problem.components <= 2 * best and math.isfinite(run.objective):
            if space.is_sampled and not out_of_time():
                run = space.on_all_rows(problem.components, run, _STEPS_ON_ALL_ROWS, _TOLERANCE)[1]
            members.append((problem.components, run.parameters))
    return MixtureRefiner(data.coding, tuple(members))


def resumed_mixtures(data: MixtureData, earlier: MixtureRefiner, rng: np.random.Generator) -> MixtureRefiner:
    """A few more steps of mixtures that were grown on most of these rows, and perhaps with more columns."""
    space = SearchSpace(data, rng, may_sample=False, by_patterns=True)

    def resumed(member: tuple[int, Floats]) -> tuple[int, Floats]:
        components, vector = member
        problem, source = space.problem(components), problem_for([], earlier.coding.form, components).unpack(vector)
        start = np.zeros(problem.size)
        data.coding.carry_over(earlier.coding, source, problem.unpack(start))
        run = climb(problem, Run(problem.normalised(start)), _STEPS_ON_ALL_ROWS, _TOLERANCE * space.weight)
        return components, run.parameters

    return MixtureRefiner(data.coding, tuple(parallel_map(resumed, earlier.members[::-1])[::-1]))  # largest first
