"""From candidates' held-out scores to a choice: one of them, or a stack of several."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from densitas.core.evaluation import Evaluation
from densitas.core.leaderboard import Entry
from densitas.numerics.arrays import Floats, Ints, log_sum
from densitas.numerics.stacking import mixing_weights
from densitas.selection.fit.candidates import STACK
from densitas.selection.folds import Outcome, first_failure, joined_scores
from densitas.selection.nested import every_failure
from densitas.selection.splits import Split
from densitas.selection.summary import summarise_rows, tally_rows, tied_with_best

_PRIOR_ROWS = 0.5
_LEAST_WEIGHT = 0.02  # a lighter member is not worth its time in every query
_WORTH_A_MEMBER = 0.003  # nats a row, for each column and at least ten
_PARTS = 4
_LOW_SHARE, _WILD_ROWS = 0.02, 3  # of the rows, and at least so many, lie below the score from which the floor is set
_FLOOR_DEPTH = 25.0  # nats


@dataclass(frozen=True)
class Choice:
    """`weights` are those of the winner's members: just itself, unless it is the stack."""

    winner: str
    weights: dict[str, float]
    entries: list[Entry]


@dataclass(frozen=True, eq=False)
class Ranker:
    """A candidate that `is_untied` wins only if it is the best."""

    weights: Floats
    groups: Ints | None
    stackable: tuple[str, ...]
    is_untied: Callable[[str], bool]
    columns: int

    def choose(self, outcomes: Mapping[str, Sequence[Outcome]], splits: Sequence[Split]) -> Choice:
        """The simplest candidate that is within one standard error of the best, comparing row by row."""
        errors = {name: first_failure(found) for name, found in outcomes.items()}
        scores = {name: joined_scores(found) for name, found in outcomes.items() if not errors[name]}
        if not scores:
            raise every_failure(errors)
        rows, scores = np.concatenate([split.test for split in splits]), floored(scores)
        totals = dict(scores)
        members = {name: scores[name] for name in self.stackable if name in scores}
        mix = self.stack_weights(members, rows) if len(members) > 1 else {}
        if len(mix) > 1:
            totals[STACK] = self._cross_fitted(members, rows)
        summaries = {name: self.summary(total, splits) for name, total in totals.items()}
        tallies = {name: tally_rows([total], splits, self.weights, self.groups) for name, total in totals.items()}
        tied, best = tied_with_best(tallies), max(tallies.values(), key=lambda tally: tally.mean)
        seconds = {name: sum(o.seconds for o in found) for name, found in outcomes.items()}
        entries = []
        for name, summary in summaries.items():
            spent = seconds[name] if name in seconds else sum(seconds[member] for member in mix)
            entries.append(
                Entry(name, summary.mean, summary.se, name in tied, spent, None, (best - tallies[name]).plain_se)
            )
        winner = next(name for name in tied if tallies[name] is best or not self.is_untied(name))
        entries.sort(key=lambda entry: -summaries[entry.name].mean)
        entries += [Entry(name, None, None, False, seconds[name], error) for name, error in errors.items() if error]
        return Choice(winner, mix if winner == STACK else {winner: 1.0}, entries)

    def summary(self, scores: Floats, splits: Sequence[Split], method: str = "") -> Evaluation:
        return summarise_rows([scores], splits, self.weights, self.groups, method)

    def stack_weights(self, scores: Mapping[str, Floats], rows: Ints) -> dict[str, float]:
        """Without the lightest members, as long as they gain less than their time in every query is worth."""
        names, weights = list(scores), self.weights[rows] / self.weights.mean()

        def stacked(names: list[str]) -> tuple[dict[str, float], float]:
            shares = mixing_weights(np.array([scores[name] for name in names]), weights, _PRIOR_ROWS)
            shares *= shares >= min(_LEAST_WEIGHT, shares.max())
            mix = {name: float(share / shares.sum()) for name, share in zip(names, shares, strict=True) if share}
            return mix, float(np.average(blend(scores, mix), weights=weights))

        mix, best = stacked(names)
        while len(mix) > 2:
            fewer, score = stacked([name for name in mix if name != min(mix, key=mix.__getitem__)])
            if score < best - _WORTH_A_MEMBER * max(self.columns, 10):
                break
            mix = fewer
        return mix

    def _cross_fitted(self, scores: Mapping[str, Floats], rows: Ints) -> Floats:
        """The stack's score on each row, under weights that other rows chose."""
        part = np.unique(rows if self.groups is None else self.groups[rows], return_inverse=True)[1] % _PARTS
        total = np.empty(len(rows))
        for index in np.unique(part):
            own = part == index
            others = ~own if not own.all() else own
            mix = self.stack_weights({name: found[others] for name, found in scores.items()}, rows[others])
            total[own] = blend(scores, mix)[own]
        return total


def floor_of(scores: Floats) -> float:
    """The least that a row counts for in a mean, so that a typo cannot decide it. No ordinary row comes near."""
    ordered, middle = np.sort(scores), len(scores) // 2
    low = ordered[min(max(int(_LOW_SHARE * len(scores)), _WILD_ROWS), middle)]
    return float(low - max(_FLOOR_DEPTH, 3 * (ordered[middle] - low)))


def floored(scores: Mapping[str, Floats]) -> dict[str, Floats]:
    """Candidates' scores of the same rows, with one floor for all."""
    floor = floor_of(np.array(list(scores.values())).max(0))
    return {name: np.maximum(own, floor) for name, own in scores.items()}


def blend(scores: Mapping[str, Floats], weights: Mapping[str, float]) -> Floats:
    """Each row's score under a weighted average of models."""
    return log_sum(np.array([scores[name] + np.log(weight) for name, weight in weights.items()]))
