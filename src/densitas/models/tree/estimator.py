"""The latent tree estimator."""

from typing import Literal

import numpy as np

from densitas.core.dependence import bootstrapped, coarsened, dependence_of, pairwise
from densitas.core.estimator import LawEstimator
from densitas.core.refining import Refiner
from densitas.errors import check_count
from densitas.models.tree.bins import BinnedRows
from densitas.models.tree.training import TreeFit, TreeRefiner, fit_tree
from densitas.numerics.arrays import Seed
from densitas.numerics.clock import out_of_time
from densitas.numerics.threads import parallel_map
from densitas.table.inference import SchemaLike
from densitas.table.training import Sample

_STATES_A_ROOT, _BINS_A_ROOT = 0.5, 0.7  # times the square root of the number of rows
_BINS, _MOST_STATES = (4, 96), (16, 64)
_STATE_BUDGET = 400  # states, times the root of the number of columns, which bounds the time of a step
_VECTOR_WIDTH = 8  # floats that the processor takes at once


class LatentTree(LawEstimator):
    """A Chow-Liu tree with a hidden state behind each column. It suits labels, repeated values and many columns.

    Numbers are cut into bins of about equal mass, within which each follows its own learned shape.

    Parameters
    ----------
    n_states
        The hidden states of each node. "auto" grows with the rows, and shrinks on very wide tables.
    n_trees
        How many trees to average. Each after the first takes its structure from a bootstrap sample.
    schema
        A `Schema`, a dict of overrides, or "continuous" to take every number as exact and unbounded.

    Attributes
    ----------
    distribution_
        The fitted `Distribution`.
    n_states_
        The number of hidden states.
    edges_
        The first tree, as pairs of column names.
    """

    def __init__(
        self,
        n_states: int | Literal["auto"] = "auto",
        *,
        n_trees: int = 2,
        schema: SchemaLike = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_states = n_states
        self.n_trees = n_trees
        self.schema = schema
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _learn(self, sample: Sample, rng: np.random.Generator) -> Refiner:
        check_count("n_states", self.n_states, otherwise="auto")
        check_count("n_trees", self.n_trees)
        scale = np.sqrt(sample.weights.sum())
        self.n_states_ = _states_for(scale, len(sample.schema)) if self.n_states == "auto" else int(self.n_states)
        rows = BinnedRows.of(sample, int(np.clip(_BINS_A_ROOT * scale, *_BINS)))
        coarse, information, streams = coarsened(sample), dependence_of(sample).information, rng.spawn(self.n_trees)

        def tree(index: int) -> TreeFit | None:
            if index and out_of_time():
                return None
            own = pairwise(bootstrapped(coarse, streams[index])).information if index else information
            return fit_tree(rows, own, self.n_states_, streams[index])

        trees = [found for found in parallel_map(tree, range(self.n_trees)) if found]
        names = [sample.schema.names[j] for j in trees[0].order]
        self.edges_ = [
            (names[parent], name) for parent, name in zip(trees[0].layout.parents[1:], names[1:], strict=True)
        ]
        return TreeRefiner(rows.binning, tuple(trees))

    def describe(self) -> str:
        return f"{self.n_trees} tree{'s' * (self.n_trees > 1)} with {self.n_states_} hidden states a column"


def _states_for(root_of_rows: float, columns: int) -> int:
    most = np.clip(_STATE_BUDGET / np.sqrt(columns), *_MOST_STATES)
    states = int(np.clip(_STATES_A_ROOT * root_of_rows, 2, most))
    return states - states % _VECTOR_WIDTH if states > 2 * _VECTOR_WIDTH else states
