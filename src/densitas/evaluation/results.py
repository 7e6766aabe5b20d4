"""What an evaluation found. Model files hold these, so nothing here imports scikit-learn."""

from dataclasses import dataclass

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
    """

    mean: float
    se: float
    interval: tuple[float, float]
    scores: Floats
    method: str

    def __repr__(self) -> str:
        low, high = self.interval
        return f"{self.mean:.4f} ± {self.se:.4f} (95% interval {low:.4f} to {high:.4f}; {self.method})"
