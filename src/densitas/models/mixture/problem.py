"""A Gaussian mixture with labels as a problem for the EM driver."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Literal, NamedTuple

import numpy as np

from densitas.models.mixture import maximisation
from densitas.models.mixture.expectation import expect, linear_form
from densitas.models.mixture.patterns import Part
from densitas.numerics.arrays import Floats, Ints
from densitas.numerics.moments import Moments
from densitas.numerics.threads import chunks, parallel_map

type Covariance = Literal["full", "tied", "factor", "diagonal", "spherical"]

_CHUNK_WORK = 8e6  # multiplications in a chunk: enough to dwarf the cost of handing it to a thread
_MOST_CHUNKS = 8
_NO_PRIOR = 1e-100  # a pseudo-count that only keeps logarithms finite


@dataclass(frozen=True, eq=False)
class MixtureForm:
    """Everything about a mixture but its number of components.

    Attributes
    ----------
    factors
        The rank of a factor covariance, and otherwise 0.
    shrinkage
        The strength of the covariances' prior, relative to the weak default; 0 for maximum likelihood.
    variances, label_shares
        Each number's variance and each label's share over all rows. They set the priors' scales.
    label_ends
        Where each label column's codes end.
    """

    covariance: str
    factors: int
    shrinkage: float
    variances: Floats
    label_shares: Floats
    label_ends: Ints

    @property
    def has_prior(self) -> bool:
        return self.shrinkage > 0

    @property
    def blocks(self) -> tuple[int, int]:
        """The number and the size of a covariance's independent blocks."""
        numbers = len(self.variances)
        return (1, numbers) if self.covariance in ("full", "tied", "factor") and numbers else (numbers, 1)

    def free_parameters(self, components: int) -> int:
        blocks, size = self.blocks
        spread = min(blocks, 1) if self.covariance == "spherical" else blocks * size * (size + 1) // 2
        spread = size * (self.factors + 1) if self.factors else spread
        own = 1 + blocks * size + len(self.label_shares) - len(self.label_ends)
        return components * own + spread * (1 if self.covariance == "tied" else components) - 1

    def work(self, components: int) -> int:
        """Roughly the multiplications that one row costs in one step."""
        blocks, size = self.blocks
        return (components + 2) * (24 + blocks * size * (size + 3) // 2 + 12 * len(self.label_ends))


class Parameters(NamedTuple):
    """Views of the flat parameter vector. `log_labels` ends in a column of zeros, for missing values."""

    log_weights: Floats
    means: Floats
    covariances: Floats
    log_labels: Floats
    log_noise: Floats  # of a factor covariance, and otherwise empty


class Statistics(NamedTuple):
    """What an E step gathers from some rows."""

    log_likelihood: float
    moments: Moments
    label_counts: Floats

    def merge(self, other: Statistics) -> Statistics:
        return Statistics(
            self.log_likelihood + other.log_likelihood,
            self.moments.merge(other.moments),
            self.label_counts + other.label_counts,
        )


class MixtureProblem:
    """Without `parts`, it can only take the M step on statistics that were gathered elsewhere."""

    def __init__(self, parts: Sequence[Part], form: MixtureForm, components: int) -> None:
        self.form, self.components = form, components
        blocks, size = form.blocks
        shapes = [
            (components,),
            (components, blocks, size),
            (components, blocks, size, size),
            (components, len(form.label_shares) + 1),
            (components, size if form.factors else 0),
        ]
        ends = np.cumsum([math.prod(shape) for shape in shapes]).tolist()
        self._layout = list(zip(map(slice, [0, *ends[:-1]], ends, strict=True), shapes, strict=True))
        self.size = ends[-1]

        self._chunks = [chunk for part in parts for chunk in _chunked(part, form.work(components))]

        self._sharing = {"tied": maximisation.TIED, "spherical": maximisation.SPHERICAL}.get(
            form.covariance, maximisation.FULL
        )
        self._strength = ((form.factors + 1 if form.factors else size) + 2.0) * form.shrinkage
        # Components that tile the data's volume are this much narrower than the whole.
        self._mode = form.variances / components ** (2 / max(len(form.variances), 1))
        self._weight_counts = np.full(components, 0.5 if form.has_prior else _NO_PRIOR)
        self._weight_ends = np.array([components])
        levels = np.diff(form.label_ends, prepend=0)
        smoothing = np.repeat(np.maximum(2, levels / 2), levels) * form.label_shares
        self._label_counts = smoothing if form.has_prior else np.full(len(smoothing), _NO_PRIOR)

    def unpack(self, vector: Floats) -> Parameters:
        return Parameters._make([vector[part].reshape(shape) for part, shape in self._layout])

    def statistics(self, parameters: Parameters) -> Statistics:
        is_tied = self._sharing == maximisation.TIED and bool(
            (parameters.covariances == parameters.covariances[0]).all()
        )
        log_weights, means, covariances, log_labels, _ = parameters
        whole = cache(lambda: linear_form(log_weights, means, covariances))

        def gather(part: Part) -> Statistics:
            form = whole() if part.known is None else linear_form(log_weights, *part.margin(means, covariances))
            log_likelihood, weight, mean, scatter, counts = expect(*part.tiles, *form, log_labels, is_tied)
            moments = Moments(weight[:, None], mean, scatter)
            return Statistics(log_likelihood, part.completed(moments, means, covariances, form[1]), counts)

        if len(self._chunks) == 1:
            return gather(self._chunks[0])
        return reduce(Statistics.merge, parallel_map(gather, self._chunks))

    def step(self, parameters: Floats) -> tuple[float, Floats]:
        return self.maximise(parameters, self.statistics(self.unpack(parameters)))

    def maximise(self, parameters: Floats, statistics: Statistics) -> tuple[float, Floats]:
        now, following = self.unpack(parameters), np.zeros(self.size)
        log_likelihood, (weight, mean, scatter), label_counts = statistics
        new = self.unpack(following)
        log_prior = maximisation.update_gaussians(
            weight[:, 0],
            mean,
            scatter,
            now.means,
            now.covariances,
            self._sharing,
            self._strength,
            self._mode,
            new.means,
            new.covariances,
        )
        log_prior += maximisation.update_shares(
            weight.T, self._weight_counts, self._weight_ends, now.log_weights[None], new.log_weights[None]
        )
        log_prior += maximisation.update_shares(
            label_counts, self._label_counts, self.form.label_ends, now.log_labels, new.log_labels
        )
        return log_likelihood + log_prior, following

    def normalised(self, parameters: Floats) -> Floats:
        views = self.unpack(parameters)
        maximisation.normalise(views.log_weights[None], self._weight_ends)
        maximisation.normalise(views.log_labels, self.form.label_ends)
        return parameters


def _chunked(part: Part, work: int) -> list[Part]:
    count = len(part.tiles.weights)
    pieces = min(2 ** int(math.log2(max(part.tiles.weights.size * work / _CHUNK_WORK, 1))), _MOST_CHUNKS)
    return [part._replace(tiles=part.tiles.take(own)) for own in chunks(count, -(-count // pieces))]
