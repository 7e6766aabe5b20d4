"""One driver for EM, with acceleration and a stopping rule that looks at the gain still to come."""

import math
from dataclasses import dataclass, field
from typing import Protocol

from densitas.numerics.arrays import Floats
from densitas.numerics.clock import out_of_time

_CALM_CYCLES = 2


class Problem(Protocol):
    """A model and its data. Parameters are one flat vector, so that the driver can extrapolate them."""

    def step(self, parameters: Floats) -> tuple[float, Floats]:
        """The objective at `parameters` (NaN if they are invalid), and the parameters after one EM step."""

    def normalised(self, parameters: Floats) -> Floats:
        """Extrapolated parameters, with their probabilities summing to one again."""


@dataclass(frozen=True, eq=False)
class Run:
    """Where EM ended. `objectives` holds the objective before each accepted step, and never falls."""

    parameters: Floats
    steps: int = 0
    converged: bool = False
    objectives: list[float] = field(default_factory=list)

    @property
    def objective(self) -> float:
        return self.objectives[-1] if self.objectives and math.isfinite(self.objectives[-1]) else -math.inf


def climb(problem: Problem, start: Run, max_steps: int, tolerance: float) -> Run:
    """Continue from `start` until less than `tolerance` is left to gain, or `max_steps` have been taken in all.

    A small step is no sign of convergence: EM crawls along ridges. So each cycle leaps along the path of two
    steps (SQUAREM; Varadhan and Roland, 2008), and what counts is the gain of whole cycles, several in a row,
    projected to its limit. A tolerance of 0 takes plain steps only.
    """
    point, steps, objectives = start.parameters, start.steps, list(start.objectives)
    longest, calm, last_gain = 4.0, 0, math.inf
    while steps < max_steps and calm < _CALM_CYCLES:
        objective, once = problem.step(point)
        objectives.append(objective)
        steps += 1
        if not math.isfinite(objective):
            break
        max_steps = steps if out_of_time() else max_steps
        if not tolerance or steps + 2 > max_steps:
            point = once
            continue
        after_one, twice = problem.step(once)
        objectives.append(after_one)
        velocity, bend = once - point, twice - 2 * once + point
        ideal = math.sqrt((velocity @ velocity) / (bend @ bend or math.inf))
        stride = min(max(ideal, 1.0), longest)
        after_leap, landed = problem.step(problem.normalised(point + 2 * stride * velocity + stride**2 * bend))
        steps += 2
        if after_leap >= after_one:
            objectives.append(after_leap)
            point, longest = landed, longest * 4 if stride == longest else longest
        else:
            point, longest = twice, max(2.0, stride / 3)
        gain = objectives[-1] - objective
        rate = min(gain / last_gain, 0.9) if last_gain > 0 else 0.0
        projected = max(gain / (1 - max(rate, 0.0)), (after_one - objective) * min(ideal, 100.0))
        calm, last_gain = calm + 1 if projected < tolerance else 0, gain
    return Run(point, steps, calm >= _CALM_CYCLES, objectives)
