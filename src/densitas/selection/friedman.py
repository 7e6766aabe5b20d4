"""Whether models differ across several data sets."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import chdtrc
lazy from scipy import stats

from densitas import display
from densitas.core.evaluation import figure
from densitas.errors import DensitasError, listing
from densitas.io.frames import Table, to_library
from densitas.numerics.arrays import Floats
from densitas.selection.compare import LEVEL, UNDECIDED, Comparison
from densitas.selection.inputs import library_of
from densitas.selection.significance import holm
from densitas.text_table import text_table


class RankedPair(NamedTuple):
    """`a` against `b`: the median difference, Wilcoxon's p-value with and without Holm's correction, and Nemenyi's."""

    a: str
    b: str
    difference: float
    p_value: float
    raw_p_value: float
    nemenyi_p_value: float
    verdict: str


@dataclass(frozen=True, eq=False, repr=False)
class MeanRanks:
    """Models ranked within each of several data sets.

    Attributes
    ----------
    ranks
        Each model's mean rank, best first. 1 is the best possible.
    statistic, p_value
        Friedman's chi-squared, corrected for ties, and the p-value that all the models are alike.
    critical_difference
        The gap in mean rank that Nemenyi's test finds significant.
    pairs
        Every two models, both ways round. `pair(a, b)` finds one.
    """

    ranks: Mapping[str, float]
    statistic: float
    p_value: float
    critical_difference: float
    pairs: tuple[RankedPair, ...]
    data_sets: int
    library: str = "polars"

    @property
    def best(self) -> str:
        return next(iter(self.ranks))

    @property
    def table(self) -> Any:
        return to_library(pl.DataFrame(self.records()), self.library)

    def pair(self, a: str, b: str) -> RankedPair:
        for pair in self.pairs:
            if (pair.a, pair.b) == (a, b):
                return pair
        raise DensitasError(f"There is no pair {a!r}, {b!r}. Choose two of {listing(self.ranks)}.")

    @property
    def conclusion(self) -> str:
        if beaten := [pair.b for pair in self.pairs if pair.a == self.best and pair.verdict == "better"]:
            return f"{self.best} ranks first, and is better than {', '.join(beaten)}."
        if self.p_value < LEVEL:
            return f"The models differ, but there is {UNDECIDED} {self.best}, which ranks first, from any one other."
        return f"There is {UNDECIDED} the models apart."

    def records(self) -> list[dict[str, Any]]:
        against = {
            pair.a: {"p_value": pair.p_value, "verdict": pair.verdict} for pair in self.pairs if pair.b == self.best
        }
        top = {"p_value": None, "verdict": "best"}
        return [{"model": name, "mean_rank": rank} | against.get(name, top) for name, rank in self.ranks.items()]

    def plot(self, ax: Any = None) -> Any:
        """Draw the mean ranks, with bars as long as the critical difference. Returns the Matplotlib axes."""
        return display.plot("ranks", self, ax)

    def _repr_html_(self) -> str:
        return display.html(self._heading, self.records(), self.conclusion)

    @property
    def _heading(self) -> str:
        return f"Friedman's test on {self.data_sets} data sets: p = {self.p_value:.2g}"

    def __repr__(self) -> str:
        return "\n".join([self._heading, "", text_table(self.records(), figure), "", self.conclusion])


def friedman(scores: Any) -> MeanRanks:
    """Friedman's test across data sets, followed by Wilcoxon's signed-rank tests with Holm's correction.

    Parameters
    ----------
    scores
        Higher-is-better scores, as a table with a row for each data set and a column for each model; or a list or
        dict of what `compare` returned for each data set.

    Returns
    -------
    MeanRanks
        With `best`, `ranks` and `critical_difference`.

    Examples
    --------
    >>> import densitas
    >>> scores = {"a": [0.9, 0.8, 0.7, 0.9], "b": [0.8, 0.7, 0.6, 0.7], "c": [0.7, 0.6, 0.65, 0.5]}
    >>> densitas.friedman(scores).best
    'a'
    """
    names, matrix = _matrix(scores)
    sets, models = matrix.shape
    ranks = stats.rankdata(-matrix, axis=1)
    means, centre = ranks.mean(0), (models + 1) / 2
    spread = np.square(ranks - centre).sum()
    statistic = float((models - 1) * sets**2 * np.square(means - centre).sum() / spread) if spread else 0.0
    overall = float(chdtrc(models - 1, statistic))
    unit = math.sqrt(models * (models + 1) / (12 * sets))
    couples = list(combinations(range(models), 2))
    gaps = [matrix[:, i] - matrix[:, j] for i, j in couples]
    raw = np.array([stats.wilcoxon(gap).pvalue if gap.any() else 1.0 for gap in gaps])
    pairs = []
    for (i, j), gap, plain, adjusted in zip(couples, gaps, raw.tolist(), holm(raw).tolist(), strict=True):
        nemenyi = float(stats.studentized_range.sf(abs(means[i] - means[j]) / unit, models, np.inf))
        lead = np.sign(gap) @ stats.rankdata(np.abs(gap))
        for a, b, sign in ((i, j, 1), (j, i, -1)):
            verdict = UNDECIDED if max(adjusted, overall) >= LEVEL else "better" if sign * lead > 0 else "worse"
            pairs.append(
                RankedPair(names[a], names[b], sign * float(np.median(gap)), adjusted, plain, nemenyi, verdict)
            )
    critical = float(stats.studentized_range.ppf(1 - LEVEL, models, np.inf)) * unit
    by_name = {names[j]: float(means[j]) for j in np.argsort(means, kind="stable")}
    return MeanRanks(by_name, statistic, overall, critical, tuple(pairs), sets, library_of(scores))


def _matrix(scores: Any) -> tuple[list[str], Floats]:
    items = list(scores.values()) if isinstance(scores, Mapping) else scores
    if isinstance(items, Sequence) and items and all(isinstance(item, Comparison | Mapping) for item in items):
        scores = [
            {row["model"]: row["mean"] for row in item.records()} if isinstance(item, Comparison) else item
            for item in items
        ]
    table = Table.of(scores)
    frame = table.frame.cast(pl.Float64, strict=False)
    if min(frame.shape) < 2:
        raise DensitasError(
            f"There are {frame.height} data set(s) and {frame.width} model(s). Give at least two of each."
        )
    matrix = frame.to_numpy()
    if len(bad := np.argwhere(~np.isfinite(matrix))):
        row, column = bad[0]
        raise DensitasError(
            f"{frame.columns[column]!r} has no finite score on data set {row + 1}. Leave out that column or data set."
        )
    return frame.columns, matrix
