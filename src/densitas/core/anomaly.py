"""How odd a row is, from its distance to draws of the model. No training row is needed, and no unit matters.

Two distances are taken. One is from the middle of the row's nearest draws, which finds rows just off the data. The
other is to the central draws alone, which a small clump of odd training rows is not among. Each becomes a standard
score among other draws, and the greater counts. So does what no distance shows: a broken rule, or a rare label or hour.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from densitas.numerics.arrays import AnyFloats, Bools, Floats, Ints
from densitas.numerics.cloud import Cloud
from densitas.numerics.distinct import row_groups
from densitas.numerics.threads import chunks, parallel_map, serial_blas
from densitas.table.columns import Labels
from densitas.table.progression import date_spans, following, has_moved_on, latest_values
from densitas.table.rules.values import Part, date_part
from densitas.table.schema import Schema

_REFERENCES, _CENTRAL, _STANDARDS = 2000, 700, 1000  # draws
DRAWS = _REFERENCES + _STANDARDS
_NEAR, _BROAD = 20, 40  # neighbours among the references, and among the central draws
_CENTRAL_SHARE = 0.7
_REACH = 0.1  # how much the distance to the last neighbour counts, which in one or two columns is all that tells
_LABEL_AXES = 12  # more labels than this share as many random directions
_FARTHEST = 1e6  # sds, which single precision can still square
_CHUNK_ROWS = 256
SIMULATED_ROWS = 10_000
_STAGES = (400, 2000, SIMULATED_ROWS)
_ENOUGH_BELOW = 20


class _Coordinates:
    """Rows as points whose columns each have a variance of 1 among the draws. What is unknown is NaN."""

    def __init__(self, schema: Schema, draws: Floats) -> None:
        self._schema, self._spans = schema, date_spans(schema)
        self._following = sorted(following(schema, {*latest_values(schema)}) - {*latest_values(schema)})
        self._places = {j: _places(column, draws[:, j]) for j, column in schema.labels.items()}
        raw = self._raw(draws)
        is_known = ~np.isnan(raw)
        raw = np.where(is_known, raw, np.nan_to_num(raw).sum(0) / np.maximum(is_known.sum(0), 1))
        self._centres = np.median(raw, axis=0)
        tame = np.clip(raw, *np.quantile(raw, [0.001, 0.999], axis=0))  # a heavy tail's draws would set the scale
        sds = np.where(np.ptp(tame, axis=0) > 0, tame.std(0), raw.std(0))
        self._sds = np.where(sds > 0, sds, 1.0)
        self.is_ordered = np.arange(raw.shape[1]) < len(schema.numbers) + len(self._spans)
        self.is_ordered[~self.is_ordered] = [own.shape[1] == 1 for own in self._places.values() for _ in own.T]
        self._sds[~self.is_ordered] = 1.0

    def __call__(self, matrix: Floats) -> AnyFloats:
        return np.clip((self._raw(matrix) - self._centres) / self._sds, -_FARTHEST, _FARTHEST).astype(np.float32)

    def _raw(self, matrix: Floats) -> Floats:
        spans = [matrix[:, [later]] - matrix[:, [earlier]] for later, earlier in self._spans]
        if latest_values(self._schema):
            moved = has_moved_on(self._schema, matrix)
            moved[:, self._following] = moved.any(1, keepdims=True)
            matrix = np.where(moved, np.nan, matrix)
        labels = [places[np.nan_to_num(matrix[:, j], nan=-2).astype(int)] for j, places in self._places.items()]
        return np.hstack([matrix[:, list(self._schema.numbers)], *spans, *labels])


def _places(column: Labels, codes: Floats) -> Floats:
    """The point of each label, then of a missing one and of a new one."""
    size = len(column.labels)
    if size <= 2 or column.kind == "ordinal":
        places = np.array(column.labels if column.is_numeric else range(size), float)[:, None]
    else:
        shares = np.bincount(codes[codes >= 0].astype(int), minlength=size) / max(int((codes >= 0).sum()), 1)
        places = np.eye(size) if size <= _LABEL_AXES else np.random.default_rng(0).normal(size=(size, _LABEL_AXES))
        places /= np.sqrt(np.maximum(shares @ ((places - shares @ places) ** 2).sum(1), 0.1))
    return np.vstack([places, np.full((2, places.shape[1]), np.nan)])


class Detector:
    """Scores coded rows, given `DRAWS` from their model."""

    def __init__(self, schema: Schema, draws: Floats) -> None:
        self._schema, self._coordinates = schema, _Coordinates(schema, draws)
        points = np.nan_to_num(self._coordinates(draws))
        references, standards = points[:_REFERENCES], points[_REFERENCES:]
        everywhere = np.ones(standards.shape, bool)
        self._near, self._count = Cloud(references), max(_NEAR, 120 // len(schema))
        # A mean absolute deviation gives a clump less say in the scale than an sd does.
        deviations = np.where(self._coordinates.is_ordered, 1.25 * np.abs(points).mean(0), 1.0)
        self._stretch = (1 / np.maximum(deviations, 0.02)).astype(np.float32)
        with serial_blas:
            some = references[: round(_CENTRAL / _CENTRAL_SHARE)] * self._stretch
            remoteness = Cloud(some).mean_distance(some, np.ones(some.shape, bool), 2 * _BROAD)
            self._central = Cloud(some[np.argsort(remoteness, kind="stable")[:_CENTRAL]])
            offsets = self._near.offsets(standards, everywhere, self._count)[0].astype(float)
            _, sizes, axes = np.linalg.svd(offsets / len(offsets) ** 0.5, full_matrices=False)
            ridge = 0.5 * (sizes**2).sum() / offsets.shape[1] + 1e-12
            self._axes, self._kept = axes.T.astype(np.float32), (sizes**2 / (sizes**2 + ridge)).astype(np.float32)
            self._variances = points.var(0) + np.float32(1e-6)
            distances = self._distances(standards)
        self._floors = 0.05 * distances.mean(1, keepdims=True) + 1e-3
        logs = np.log(distances + self._floors)
        self._means, self._sds = logs.mean(1, keepdims=True), np.maximum(logs.std(1, keepdims=True), 0.05)
        self._rarities = [(of, _tail_probabilities(of(draws), size)) for of, size in _categories(schema)]

    def __call__(self, matrix: Floats) -> Floats:
        def of(rows: slice) -> Floats:
            points = self._coordinates(matrix[rows])
            with serial_blas:
                distances = np.hstack([self._distances(points[part]) for part in chunks(len(points), _CHUNK_ROWS)])
            scores = ((np.log(distances + self._floors) - self._means) / self._sds).max(0)
            # Fewer columns make a distance vary more by chance.
            scores *= np.sqrt(self._known_share(~np.isnan(points)))
            return np.maximum(scores, self._plain_facts(matrix[rows]))

        return np.concatenate([np.empty(0), *parallel_map(of, chunks(len(matrix), 6 * _CHUNK_ROWS))])

    def _known_share(self, is_known: Bools) -> Floats:
        return np.where(is_known.all(1), 1, is_known @ self._variances / self._variances.sum())

    def _distances(self, points: AnyFloats) -> Floats:
        is_known, points = ~np.isnan(points), np.nan_to_num(points)
        offsets, reach = self._near.offsets(points, is_known, self._count)
        # An offset counts for less along the axes on which the draws' own offsets vary most.
        whitened = (offsets**2).sum(1) - (offsets @ self._axes) ** 2 @ self._kept
        near = np.sqrt(np.maximum(whitened, 0) + reach * _REACH / len(self._schema))
        broad = self._central.mean_distance(points * self._stretch, is_known, _BROAD)
        return np.array([near, broad], float) / np.sqrt(np.maximum(self._known_share(is_known), 1e-6))

    def _plain_facts(self, matrix: Floats) -> Floats:
        """The normal score of the chance of a row's rarest label, hour or broken rule, among as many as it has."""
        schema, chances = self._schema, np.ones(len(matrix))
        settled = following(schema, {*latest_values(schema)})
        for of, probabilities in self._rarities:
            chances = np.minimum(chances, probabilities[of(matrix)])
        for j, column in schema.measured.items():
            if j not in settled and (is_new := column.is_surprise(matrix[:, j])).any():
                chances[is_new] = np.minimum(chances[is_new], max(column.reserve, 1e-9))
        for rule in schema.rules:
            chances = np.where(rule.breaks(schema, matrix), np.minimum(chances, rule.chance_of_breaking), chances)
        return -ndtri(np.minimum(chances * max(len(self._rarities), 2), 1 - 1e-9))


def _categories(schema: Schema) -> list[tuple[Callable[[Floats], Ints], int]]:
    """Maps from rows to codes, with -1 for none, and the number of codes: labels, weekdays and parts of the day."""

    def label(j: int) -> Callable[[Floats], Ints]:
        return lambda matrix: np.nan_to_num(matrix[:, j], nan=-1).astype(int)

    def part(j: int, name: Part) -> Callable[[Floats], Ints]:
        return lambda matrix: np.nan_to_num(date_part(schema.numbers[j], matrix[:, j], name), nan=-1).astype(int)

    found = [(label(j), len(column.labels)) for j, column in schema.labels.items()]
    for j, column in schema.numbers.items():
        if column.kind == "date":
            found += [(part(j, "weekday"), 8)] * (column.spread > 7) + [(part(j, "hour"), 24)] * (column.spread > 1)
    return found


def _tail_probabilities(codes: Ints, size: int) -> Floats:
    """For each code, the probability of one that is no likelier; and last 1, for none."""
    counts = np.bincount(codes[codes >= 0], minlength=size) + 0.5
    ordered = np.sort(counts)
    return np.append(ordered.cumsum()[np.searchsorted(ordered, counts, side="right") - 1] / counts.sum(), 1.0)


def tail_shares(score: Callable[[Floats], Floats], matrix: Floats, simulated: Floats) -> Floats:
    """The share of `simulated` rows that score at least as high as each row does, with the same values missing.

    Every pattern of missing values needs its own comparison, so only rows in the tail get the longer ones.
    """
    scores, is_missing, shares = score(matrix), np.isnan(matrix), np.empty(len(matrix))
    for rows in row_groups(is_missing):
        pattern = is_missing[rows[0]]
        has_values = ~np.isnan(simulated[:, ~pattern]).any(1)  # the rows to which these columns apply
        alike = simulated[has_values] if has_values.sum() >= _STAGES[0] else simulated
        for size in _STAGES if pattern.any() else _STAGES[-1:]:
            reference = np.sort(-score(np.where(pattern, np.nan, alike[:size])))
            above = np.searchsorted(reference, 1e-5 - scores[rows], side="right")
            shares[rows] = (above + 1) / (len(reference) + 1)
            if not len(rows := rows[above < _ENOUGH_BELOW]) or size >= len(alike):
                break
    return shares
