"""What a fit comes to, in plain words."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from densitas.model import Model

_BASELINE = "independent"
_BEYOND_NOISE = 3  # standard errors; two would forget that the rows' scores come from shared training rows
_FEW_ROWS = 100
_MOST_NAMED, _MOST_NOTES = 5, 3


def signed(value: float, decimals: int = 2) -> str:
    return f"{value:,.{decimals}f}".replace("-", "−")


def decimals_for(se: float) -> int:
    """Enough to show a standard error to about two digits."""
    return min(6, max(2, 1 - math.floor(math.log10(se)))) if 0 < se < math.inf else 2


def named(names: Sequence[str]) -> str:
    shown = [f"“{name}”" for name in names[:_MOST_NAMED]]
    shown += [f"{len(names) - _MOST_NAMED} more"] * (len(names) > _MOST_NAMED)
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def quality(model: Model) -> str:
    found, decimals = model.evaluation, decimals_for(model.evaluation.se)
    mean, low, high = (signed(value, decimals) for value in (found.mean, *found.interval))
    what = f"“{model.target}”, given the rest of the row," if model.target else "a row"
    words = f"On rows that took no part in choosing it, the mean log-density of {what} is {mean} "
    words += f"(95% interval {low} to {high}). Higher is better."
    scores = {entry.name: entry.score for entry in model.leaderboard if entry.score is not None}
    gain = scores[model.winner] - scores.get(_BASELINE, math.inf)
    if gain > 0.05 and len(model.schema) > 1:
        factor = f"{float(f'{math.exp(gain):.2g}'):,g}" if gain < 13.8 else "over a million"
        words += f" Its core finds a typical row {factor} times as likely"
        words += " as a model that takes the columns to be unrelated does."
    return words


def lead(model: Model) -> str:
    """Whether the winner is really better than the next."""
    scored = [(e.name, e.score, e.gap_se or 0.0, e.tied) for e in model.leaderboard if e.score is not None]
    _, score, _, _ = next(entry for entry in scored if entry[0] == model.winner)
    rivals = [entry for entry in scored if entry[0] != model.winner]
    if not rivals:
        return "No other candidate has a score, so there is no runner-up to compare it with."
    name, other, gap_se, tied = rivals[0]
    gap = f"{abs(score - other):.3g}" if abs(score - other) >= 0.001 else "under 0.001"
    if other > score:
        return f"No. {name} scored {gap} higher, which is within noise, so the simpler {model.winner} was chosen."
    if tied:
        return f"Not measurably. Its lead of {gap} over {name} is within noise, and either would serve."
    if score - other > _BEYOND_NOISE * gap_se:
        return f"Yes. It leads {name} by {gap} a row, which is well beyond noise."
    return (
        f"Probably. It leads {name} by {gap} a row, which is more than one standard error when the two are "
        "compared row by row. That is enough to choose by, but is not proof."
    )


def cautions(
    model: Model, faults: Mapping[str, str], misfits: Sequence[str], incomplete: Sequence[str]
) -> Iterator[str]:
    if model.rows < _FEW_ROWS:
        yield f"There are only {model.rows} rows, so every figure here is rough."
    if model.winner == _BASELINE and len(model.schema) > 1 and not model.is_estimated:
        yield "The model takes the columns to be unrelated: it will not use one to predict another."
    for fault in dict.fromkeys(faults.values()):
        yield f"Predictions of {named([name for name in faults if faults[name] == fault])} are {fault}."
    if misfits:
        yield f"The model's distribution of {named(misfits)} differs visibly from the data's."
    if incomplete:
        yield f"Over a fifth of the values of {named(incomplete)} are missing. They are taken to be missing at random."
    if failed := [entry.name for entry in model.leaderboard if entry.error and "dropped early" not in entry.error]:
        yield f"{named(failed)} failed or ran out of time. The leaderboard says why."
    if model.schema.set_aside:
        yield f"The model leaves out {named(list(model.schema.set_aside))}."
    notes = [note for note in model.schema.notes if "To take it as missing" not in note]  # listed as suspect values
    yield from notes[:_MOST_NOTES]
    if len(notes) > _MOST_NOTES:
        yield f"There are {len(notes) - _MOST_NOTES} more notes under “The columns”."
