"""A parametric fit as a result to print, to write as JSON or to draw."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from densitas import display
from densitas.families.base import spell
from densitas.models.parametric.estimate import Estimate, Quantile
from densitas.models.parametric.observations import Observations
from densitas.models.parametric.ranking import Ranking
from densitas.text_table import text_table

_TITLES = {"ml": "ML", "map": "MAP", "mean": "posterior mean", "bayes": "posterior mean"}


@dataclass(frozen=True, eq=False, repr=False)
class FitSummary:
    """One family's estimates side by side.

    Attributes
    ----------
    estimates, refusals
        By method: the estimate, or why there is none. The errors and intervals are those of the last estimate.
    labels
        What the codes stand for, if the column holds labels.
    points
        At some values: the survival function with its interval, the hazard, and the limited expected value.
    """

    family: str
    estimates: Mapping[str, Estimate]
    refusals: Mapping[str, str]
    level: float
    quantiles: tuple[Quantile, ...]
    observations: Observations | None
    labels: tuple[Any, ...]
    ranking: Ranking | None
    points: tuple[dict[str, float], ...] = ()

    @property
    def main(self) -> Estimate:
        return list(self.estimates.values())[-1]

    @property
    def censored(self) -> float:
        data = self.observations
        return 0.0 if data is None else float(data.weights[data.lower < data.upper].sum())

    def _entries(self) -> Iterator[dict[str, Any]]:
        """One line of the table for each parameter, or each entry of one."""
        errors, limits = self.main.standard_errors(), self.main.intervals(self.level)
        for name, value in self.main.point.params.items():
            for index in np.ndindex(np.shape(value)):
                places = ", ".join(str(self.labels[i] if self.labels else i) for i in index)
                line: dict[str, Any] = {"parameter": f"{name}[{places}]" if index else name}
                for method, estimate in self.estimates.items():
                    line[_TITLES[method]] = float(np.asarray(estimate.point.params[name])[index])
                if name in limits:
                    line["se" if self.main.posterior is None else "posterior sd"] = float(
                        np.asarray(errors[name])[index]
                    )
                    low, high = (spell(np.asarray(end)[index]) for end in limits[name])
                    line[f"{100 * self.level:g}% {limits.kind} interval"] = f"{low} to {high}"
                yield line

    def to_dict(self) -> dict[str, Any]:
        main, ranking = self.main, self.ranking
        result = {
            "family": self.family,
            "rows": main.rows,
            "censored": self.censored,
            "labels": self.labels,
            "params": main.point.params,
            **{method: estimate.point.params for method, estimate in self.estimates.items()},
            "refusals": dict(self.refusals),
            "standard_errors": main.standard_errors(),
            "level": self.level,
            f"{main.kind}_intervals": dict(main.intervals(self.level)),
            "quantiles": [asdict(quantile) for quantile in self.quantiles],
            "points": self.points,
        }
        if best := self.estimates.get("ml"):
            result |= {"log_likelihood": best.log_likelihood, "aic": best.aic, "bic": best.bic}
        if main.prior and main.posterior:
            beliefs = {"prior": main.prior, "posterior": main.posterior}
            result |= {key: {"family": belief.name, **belief.params} for key, belief in beliefs.items()}
            result["log_evidence"] = main.log_evidence
        if ranking:
            result |= {
                "ranking": ranking.records(),
                "not_fitted": ranking.failures,
                "fits": ranking.fits,
                "verdict": ranking.verdict,
            }
        return _plain(result)

    def records(self) -> list[dict[str, Any]]:
        return list(self._entries())

    @property
    def title(self) -> str:
        title = f"{self.family}, fitted to {self.main.rows:,.10g} rows"
        title += f" ({self.censored:,.10g} censored)" if self.censored else ""
        title += f"; p is the probability of {self.labels[1]!r}" if self.family == "bernoulli" and self.labels else ""
        return title

    @property
    def remarks(self) -> list[str]:
        main = self.main
        lines = [f"No {_TITLES[method]} estimate. {reason}" for method, reason in self.refusals.items()]
        if main.posterior:
            lines.append(f"prior {main.prior!r}, posterior {main.posterior!r}, log evidence {spell(main.log_evidence)}")
        if best := self.estimates.get("ml"):
            lines.append(f"maximum log-likelihood {best.log_likelihood:.2f}, AIC {best.aic:.2f}, BIC {best.bic:.2f}")
        at = "at {at:g}: survival {survival:.4g} ({low:.4g} to {high:.4g}), hazard {hazard:.4g}, "
        at += "limited mean {limited_mean:.6g}"
        return [*lines, *map(repr, self.quantiles), *(at.format(**point) for point in self.points)]

    def _repr_html_(self) -> str:
        ranked: list[Any] = [self.ranking.shown(), self.ranking.verdict] if self.ranking else []
        return display.html(*ranked, self.title, self.records(), *self.remarks)

    def __repr__(self) -> str:
        ranked = [repr(self.ranking), ""] if self.ranking else []
        return "\n".join([*ranked, self.title, text_table(self.records()), *self.remarks])


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
