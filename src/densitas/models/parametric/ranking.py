"""Which family is this column? The candidates that suit it, fitted on one scale and ranked."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, overload

import numpy as np
import polars as pl

from densitas import display
from densitas.errors import DensitasError, unknown
from densitas.families.base import spell_params
from densitas.families.catalogue import families_suiting
from densitas.models.parametric import goodness
from densitas.models.parametric.estimate import Estimate, NoEstimate
from densitas.models.parametric.forms import Form
from densitas.models.parametric.goodness import SIGNIFICANCE, GoodnessOfFit, TailCheck
from densitas.models.parametric.likelihood import LikelihoodEstimate, maximum_likelihood
from densitas.models.parametric.observations import Observations
from densitas.numerics.threads import parallel_map
from densitas.table import grid
from densitas.text_table import text_table

_LEAST_PROPORTION = 0.2
_TIE = 2.0  # in BIC: a Bayes factor of e, which is not worth a mention
_HOPELESS = 6.0  # an Anderson-Darling distance that chance gives once in a thousand, even without refitting
_REPLICATES, _ENOUGH, _RUNNERS_UP = 199, 10, 3
_ROWS_FOR_THREADS = 20_000


@dataclass(eq=False, repr=False)
class RankedFamily:
    """One fitted family. Its distances and its bootstrap are worked out when they are first asked for."""

    family: str
    estimate: Estimate
    seed: int = 0

    @property
    def params(self) -> dict[str, Any]:
        return self.estimate.point.params

    @property
    def distribution(self) -> Any:
        return self.estimate.law

    @property
    def log_likelihood(self) -> float:
        return self.estimate.log_likelihood

    @property
    def aic(self) -> float:
        return self.estimate.aic

    @property
    def bic(self) -> float:
        return self.estimate.bic

    @property
    def complexity(self) -> int:
        """An edge that is fitted to the outermost value flatters the likelihood as much as two parameters do."""
        return self.estimate.size + (len(self._fit.form.edges) if self._fit else 0)

    @property
    def counts_ties(self) -> bool:
        """Whether it takes tied whole numbers as counts, which is a simpler account of them than rounding."""
        return bool((fit := self._fit) and fit.point.counts and len(fit.data.parts[0].weights) < len(fit.data))

    @property
    def criterion(self) -> float:
        return self.bic + (self.complexity - self.estimate.size) * math.log(self.estimate.rows)

    @property
    def _fit(self) -> LikelihoodEstimate | None:
        return self.estimate if isinstance(self.estimate, LikelihoodEstimate) else None

    @cached_property
    def distances(self) -> dict[str, float]:
        """Anderson-Darling's ("ad"), Kolmogorov-Smirnov's ("ks") and Cramér-von Mises's ("cvm")."""
        return goodness.distances(fit.form, fit.point, fit.data) if (fit := self._fit) else {}

    @cached_property
    def tail(self) -> TailCheck | None:
        return goodness.check_tails(fit.form, fit.point, fit.data) if (fit := self._fit) and fit.data.is_alike else None

    @cached_property
    def test(self) -> GoodnessOfFit | None:
        if not (fit := self._fit) or not goodness.can_simulate(fit.data):
            return None
        return goodness.bootstrap(
            fit.form, fit.point, fit.data, "ad", _REPLICATES, np.random.default_rng(self.seed), _ENOUGH
        )

    @property
    def plain_fault(self) -> str | None:
        """What is wrong with the fit so clearly that no bootstrap is needed."""
        if self.tail and not self.tail.fits:
            return repr(self.tail)
        if self.distances.get("ad", 0) > _HOPELESS:
            return f"its Anderson-Darling distance is {self.distances['ad']:.3g}, far beyond chance"
        return None

    @property
    def fault(self) -> str | None:
        if self.plain_fault or not self.test or self.test.p_value >= SIGNIFICANCE:
            return self.plain_fault
        return f"the bootstrap rejects it ({self.test!r})"

    def __repr__(self) -> str:
        return f"{self.family}({spell_params(self.params)})"


class Ranking(Sequence[RankedFamily]):
    """The fitted families: the winner, and then the rest by BIC. Index it by position or by name.

    Attributes
    ----------
    failures
        The families that could not be fitted, each with the reason.
    resolution
        If not 0, the values were tied or whole, and every family was scored on cells of this width.
    """

    def __init__(self, entries: list[RankedFamily], failures: dict[str, str], resolution: float = 0.0) -> None:
        entries = sorted(entries, key=lambda entry: entry.criterion)
        tied = [entry for entry in entries if entry.criterion <= entries[0].criterion + _TIE]
        best = min(tied, key=lambda entry: (entry.complexity, not entry.counts_ties, entry.family != "normal"))
        self._entries = [best, *(entry for entry in entries if entry is not best)]
        self.tied = [entry.family for entry in tied if entry is not best]
        self.failures, self.resolution = failures, resolution

    @overload
    def __getitem__(self, index: int | str) -> RankedFamily: ...
    @overload
    def __getitem__(self, index: slice) -> list[RankedFamily]: ...
    def __getitem__(self, index: int | str | slice) -> RankedFamily | list[RankedFamily]:
        if not isinstance(index, str):
            return self._entries[index]
        if index not in self.families:
            raise unknown("ranked family", index, self.families)
        return self._entries[self.families.index(index)]

    def __iter__(self) -> Iterator[RankedFamily]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def families(self) -> list[str]:
        return [entry.family for entry in self]

    @property
    def fits(self) -> bool:
        """Whether the winner passes the bootstrap and the check of its tails."""
        return self[0].fault is None

    @cached_property
    def verdict(self) -> str:
        """Whether the winner is any good, in words."""
        if not isinstance(self[0].estimate, LikelihoodEstimate) or math.isfinite(self[0].distribution.mean()):
            return self._judgement()
        return f"{self._judgement()} As fitted, {self[0].family} has no finite mean: use quantiles or limited_mean."

    def _judgement(self) -> str:
        best = self[0]
        if best.fault is None:
            tested = f"{best.family} ranks first; its fit was not tested."
            if best.test:
                finding = "fits" if best.test.p_value >= 0.05 else "fits, though barely"
                tested = f"{best.family} {finding}: {best.test!r}, and {best.tail!r}."
            return tested + (f" The data cannot tell it from {', '.join(self.tied)}." if self.tied else "")
        nearest = sorted(self[1:], key=lambda entry: entry.distances["ad"])[:_RUNNERS_UP]
        if passing := next((entry for entry in nearest if entry.fault is None), None):
            return f"{best.family} ranks first, but {best.fault}. {passing.family} passes both checks."
        return f"No family fits. {best.family} ranks first, but {best.fault}. Try densitas.fit, which needs no family."

    def records(self) -> list[dict[str, Any]]:
        least = min(entry.criterion for entry in self)
        support = np.exp([(least - entry.criterion) / 2 for entry in self])
        return [
            {
                "family": entry.family,
                "log_likelihood": entry.log_likelihood,
                "aic": entry.aic,
                "bic": entry.bic,
                "weight": float(weight),
                **entry.distances,
                "tail_fits": entry.tail and entry.tail.fits,
                "params": entry.params,
            }
            for entry, weight in zip(self, support / support.sum(), strict=True)
        ]

    def shown(self) -> list[dict[str, Any]]:
        """The records as a reader sees them."""
        return [
            {
                "family": record["family"],
                "log-likelihood": record["log_likelihood"],
                "AIC": record["aic"],
                "BIC": record["bic"],
                "weight": f"{record['weight']:.3f}",
                "AD": round(record["ad"], 2) if "ad" in record else None,
                "tail": {True: "fits", False: "off"}.get(record["tail_fits"]),
                "parameters": spell_params(record["params"]),
            }
            for record in self.records()
        ]

    def to_frame(self) -> pl.DataFrame:
        return pl.DataFrame([record | {"params": spell_params(record["params"])} for record in self.records()])

    def _repr_html_(self) -> str:
        return display.html(self.shown(), self.verdict)

    def __repr__(self) -> str:
        notes = [f"Each value stands for a cell of width {self.resolution:g}."] if self.resolution else []
        notes += [f"Not fitted: {', '.join(self.failures)}."] if self.failures else []
        return "\n".join([text_table(self.shown(), "{:.2f}".format), *notes, self.verdict])


def resolution_of(data: Observations) -> float:
    """The step of the grid that tied or whole values lie on, and 0 for any others."""
    if not data.is_exact or len(distinct := data.parts[0].lower) < 2:
        return 0.0
    weights = data.parts[0].weights
    are_repeats = bool((weights == np.rint(weights)).all())
    has_ties = len(distinct) < len(data) or (are_repeats and weights.max() > 1)
    if has_ties or (distinct == np.rint(distinct)).all():
        return grid.find_grid(distinct, np.ceil(weights).astype(int))[0]
    return 0.0


def are_counts(data: Observations, resolution: float) -> bool:
    return bool(resolution == 1 and data.span[0] >= 0 and data.span[0] % 1 == 0)


def suitable(data: Observations, resolution: float) -> list[str]:
    """The families whose values are of the column's kind."""
    (least, most), counts = data.span, are_counts(data, resolution)
    if counts and most <= 1:
        return ["bernoulli"]
    if least < 0:
        return families_suiting("any sign")
    # Far below 1 a beta is a gamma, and would win or lose by the units.
    kinds = ["positive", *["proportions"] * (_LEAST_PROPORTION < most <= 1)]
    zeros = data.weights[data.values == 0].sum() if least == 0 and data.is_exact else 0
    inflated = [f"zero_inflated_{name}" for name in families_suiting(*kinds)]
    if zeros > 1 and not resolution:  # a probability at 0 and a density there are not on one scale
        return inflated
    names = families_suiting(*["counts"] * counts, *kinds, "any sign", *["above a threshold"] * (least > 0))
    names += ["shifted_generalized_pareto"] * (least > 0)
    if least > np.average(data.values, weights=data.weights) / 2:  # it starts at 0, and is densest there
        names.remove("generalized_pareto")
    if counts and np.cov(data.values, aweights=data.weights, ddof=0) < np.average(data.values, weights=data.weights):
        names.append("binomial")
    if zeros and counts:
        return [*names, "zero_inflated_poisson", "zero_inflated_negative_binomial"]
    return names + inflated if zeros > 1 else names


def _binomial_of_unknown_trials(form: Form, data: Observations) -> LikelihoodEstimate:
    """The number of trials is the likeliest from the largest count to a hundred times that, and counts as estimated."""
    trials = np.unique(np.rint(data.span[1] * np.geomspace(1, 100, 200)))[:, None]
    members = form.family.stacked(p=np.average(data.values, weights=data.weights) / trials, trials=trials)
    best = trials[data.parts[0].log_likelihood(members, len(trials)).argmax(), 0]
    estimate = maximum_likelihood(replace(form, fixed={"trials": int(best)}), data)
    estimate.size += 1
    return estimate


def rank(forms: Sequence[Form], data: Observations, resolution: float, seed: int) -> Ranking:
    cells = data.rounded(resolution)
    if len({form.family.is_discrete for form in forms}) > 1 and not are_counts(data, resolution):
        scales = "Counts and densities compare only on whole numbers in steps of 1."
    else:
        scales = ""

    def fit(form: Form) -> RankedFamily | str:
        if scales and form.family.is_discrete:
            return scales
        try:
            if form.family.name == "binomial" and not form.fixed:
                return RankedFamily(form.name, _binomial_of_unknown_trials(form, data), seed)
            form.check()
            return RankedFamily(form.name, maximum_likelihood(form, data if form.family.is_discrete else cells), seed)
        except DensitasError as error:
            return str(error)

    results = (
        parallel_map(fit, forms)
        if len(cells) and len(cells.parts[0].weights) > _ROWS_FOR_THREADS
        else list(map(fit, forms))
    )
    entries = [result for result in results if isinstance(result, RankedFamily)]
    failures = {form.name: result for form, result in zip(forms, results, strict=True) if isinstance(result, str)}
    if not entries:
        raise NoEstimate(f"No family could be fitted. {next(iter(failures.values()))}")
    return Ranking(entries, failures, resolution)
