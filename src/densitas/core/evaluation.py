"""What an evaluation found. Model files hold these, so nothing here imports scikit-learn."""

from dataclasses import dataclass
from typing import Any

from densitas import display
from densitas.numerics.arrays import Floats


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """A score on rows that the model was not fitted to. Higher is better.

    Attributes
    ----------
    mean, se, interval
        The estimate, its standard error and a 95% confidence interval.
    scores
        The mean score of each split.
    method
        How the rows were split, in words.
    metric
        What was scored.
    row_scores
        Each row's mean score when it was held out, NaN if it never was. None where the metric is no mean over
        rows, and in a `Model`, which keeps nothing of its training rows.
    """

    mean: float
    se: float
    interval: tuple[float, float]
    scores: Floats
    method: str
    metric: str = "log-density"
    row_scores: Floats | None = None

    def plot(self, ax: Any = None) -> Any:
        """Draw each split's score around the estimate. Returns the Matplotlib axes."""
        return display.plot("evaluation", self, ax)

    def _repr_html_(self) -> str:
        record, (low, high) = {"metric": self.metric, "mean": self.mean, "se": self.se}, self.interval
        return display.html([record | {"95% low": low, "95% high": high}], self.method)

    def __repr__(self) -> str:
        mean, se, low, high = map(figure, (self.mean, self.se, *self.interval))
        return f"{mean} ± {se} (95% interval {low} to {high}; {self.method})"


def figure(value: float) -> str:
    """Four decimals, unless they would hide the number."""
    return f"{value:.1e}" if 0 < abs(value) < 1e-3 else f"{value:.4f}"
