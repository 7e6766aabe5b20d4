"""The candidates for `fit`."""

from densitas.core.candidate import VERY_WIDE, Candidate
from densitas.models.tree.estimator import LatentTree

CANDIDATES = {
    "latent-tree": Candidate(
        9,
        lambda members: LatentTree(n_trees=members),
        lambda size: size.numbers + size.labels > 1 and size.numbers <= max(VERY_WIDE, size.labels),
    )
}
