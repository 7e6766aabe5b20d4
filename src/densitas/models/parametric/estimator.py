"""The parametric estimator."""

import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any, Literal, Self, cast

import numpy as np

from densitas import display
from densitas.core.distribution import Bound
from densitas.core.estimator import DensityEstimator
from densitas.errors import DensitasError, check_choice, check_count
from densitas.families.base import Family, spell_params
from densitas.families.univariate import Univariate
from densitas.models.parametric import goodness
from densitas.models.parametric.conjugate import ConjugateEstimate
from densitas.models.parametric.estimate import Estimate, Intervals, NoEstimate, Quantile, Survival
from densitas.models.parametric.fitting import (
    State,
    absorbed,
    batch_of,
    estimate_of,
    held_out_scores,
    settled,
    space_of,
)
from densitas.models.parametric.forms import WHOLE_LINE
from densitas.models.parametric.inputs import FamilyInputs
from densitas.models.parametric.likelihood import LikelihoodEstimate, maximum_likelihood
from densitas.models.parametric.observations import Observations
from densitas.models.parametric.options import FamilyOptions
from densitas.models.parametric.ranking import Ranking
from densitas.models.parametric.schema import families_for, fit_under_schema
from densitas.models.parametric.summary import FitSummary
from densitas.numerics.arrays import Floats, Seed, generator
from densitas.numerics.threads import thread_limit
from densitas.table.columns import Labels, Number
from densitas.table.training import Sample


class PoorFitWarning(UserWarning):
    """The best of the ranked families is plainly no good."""


class Parametric(DensityEstimator):
    """One parametric family, fitted by maximum likelihood or under a conjugate prior; or the best of many.

    Parameters
    ----------
    family
        A name such as "gamma"; "auto" to rank the families that suit the column; or a list of names to rank.
    method
        "ml", "map", "mean" (the posterior mean) or "bayes" (the posterior predictive).
        By default "bayes" if there is a prior, and otherwise "ml".
    prior
        A member of the conjugate family, such as `Beta(5, 5)`. By default a weak one, on the data's scale.
    fixed
        Parameters that are known, as in `{"shape": 2}`.
    trials
        The number of trials behind each count, for "binomial".
    success, labels
        The label that counts as 1, for "bernoulli"; every possible label, for "categorical".
    truncation
        (low, high), if values outside that closed range could not have been recorded. None leaves an end open.
    zero_inflated
        Whether 0 has a probability of its own.
    location
        Where a family that starts at 0 starts instead: a number, or "free" to estimate it.

    Attributes
    ----------
    family_, params_, distribution_
        The family's name, the estimates, and the fitted `Distribution`. Under "bayes" these are the posterior
        mean and the posterior predictive.
    prior_, posterior_, log_evidence_
        The prior, the posterior and the log marginal likelihood; None under "ml".
    log_likelihood_, aic_, bic_
        At `params_`.
    ranking_
        If families were ranked: each one's fit, and a `verdict` on whether the best is any good.
    observations_
        The values with their censoring and weights. None for several columns, or after a conjugate `partial_fit`.
    """

    observations_: Observations | None
    _state: State
    _names: list[str]

    def __init__(
        self,
        family: str | type[Family] | Sequence[str] = "auto",
        method: Literal["ml", "map", "mean", "bayes"] | None = None,
        prior: Family | str | None = None,
        *,
        fixed: Mapping[str, float] | None = None,
        trials: int | None = None,
        success: Any = None,
        labels: Sequence[Any] | None = None,
        truncation: tuple[float | None, float | None] | None = None,
        zero_inflated: bool = False,
        location: float | Literal["free"] | None = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.family = family
        self.method = method
        self.prior = prior
        self.fixed = fixed
        self.trials = trials
        self.success = success
        self.labels = labels
        self.truncation = truncation
        self.zero_inflated = zero_inflated
        self.location = location
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        censored: Any = None,
        entry: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Estimate the parameters. Each option but `y` has a value for each row, or names a column of `X`.

        Parameters
        ----------
        X : path, array, frame or scipy.stats.CensoredData
            Values are exact points, but one that is written as "<0.5" or ">100" is censored.
        y : ignored
        sample_weight : optional
            How many rows each row stands for.
        censored : optional
            1 (or True, or "right") if the true value is larger than the one given, and -1 (or "left") if smaller.
        entry : optional
            The value below which the row would not have been recorded: an age at entry, or a deductible.
        exposure : optional
            For "poisson", the time or size behind each count. The rate is then for one unit of it.

        Returns
        -------
        Parametric

        Examples
        --------
        >>> from densitas import Parametric
        >>> Parametric("poisson").fit([0, 3, 1], exposure=[0.5, 1.0, 0.5]).params_
        {'rate': 2.0}
        """
        return self.fit_inputs(FamilyInputs.of(X, sample_weight, censored, entry, exposure))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = False  # several columns must all be numbers
        tags.input_tags.allow_nan = self.method in (None, "ml") and self.prior is None  # as one column always does
        return tags

    def fit_inputs(self, inputs: FamilyInputs) -> Self:
        """`fit`, for a table that has been read already."""
        plan = settled(FamilyOptions.of(self), inputs)
        self._forget()
        self._estimate(plan, absorbed(plan, batch_of(plan, inputs)), inputs)
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        censored: Any = None,
        entry: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Add rows. The result is that of one fit to all rows so far; while those give no estimate, it waits."""
        inputs, before = FamilyInputs.of(X, sample_weight, censored, entry, exposure), getattr(self, "_state", None)
        inputs = inputs.ordered(self._names) if before else inputs
        plan = settled(FamilyOptions.of(self), inputs)
        state = absorbed(plan, batch_of(plan, inputs, before.batch.seen if before else ()), before)
        self._forget()
        self._state, self._names = state, inputs.names
        with suppress(NoEstimate):
            self._estimate(plan, state, inputs)
        return self

    def fit_sample(self, sample: Sample) -> Self:
        plan, sample = FamilyOptions.of(self), sample.narrowed()
        self._forget()
        with thread_limit(self.n_jobs):
            law, estimate, ranking = fit_under_schema(plan, sample, self._seed(plan))
        self._publish(plan, estimate, ranking)
        self.distribution_, self.observations_ = Bound(sample.schema, law), None
        return self

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_") or name in ("_state", "_names")]:
            delattr(self, name)

    def _seed(self, plan: FamilyOptions) -> int:
        return int(generator(self.random_state).integers(2**63)) if plan.ranks else 0

    def _estimate(self, plan: FamilyOptions, state: State, inputs: FamilyInputs) -> None:
        with thread_limit(self.n_jobs):
            estimate, ranking = estimate_of(plan, state, self._seed(plan))
        self._publish(plan, estimate, ranking)
        self._remember_input(inputs.table)
        self._state, self._names, self.observations_ = state, inputs.names, state.data
        self.distribution_ = replace(estimate.law, space=space_of(estimate, state, inputs))
        if ranking and (fault := ranking[0].plain_fault):
            warnings.warn(
                f"{self.family_} ranks first, but {fault}. See ranking_.verdict.", PoorFitWarning, stacklevel=4
            )

    def _publish(self, plan: FamilyOptions, estimate: Estimate, ranking: Ranking | None) -> None:
        self.estimate_, self.method_, self.params_ = estimate, plan.method, estimate.point.params
        self.family_ = ranking[0].family if ranking else plan.form.name
        self.prior_, self.posterior_, self.log_evidence_ = estimate.prior, estimate.posterior, estimate.log_evidence
        self.log_likelihood_, self.aic_, self.bic_ = estimate.log_likelihood, estimate.aic, estimate.bic
        if ranking:
            self.ranking_ = ranking

    @property
    def _fitted(self) -> Estimate:
        self._require_fit()
        return self.estimate_

    @property
    def standard_errors_(self) -> dict[str, Any]:
        """For each estimated parameter: its standard error under "ml", and otherwise its posterior sd."""
        return self._fitted.standard_errors()

    def conf_int(self, level: float = 0.95) -> Intervals:
        """(low, high) for each estimated parameter: confidence intervals under "ml", and otherwise credible ones."""
        return self._fitted.intervals(level)

    def confidence_interval(self, level: float = 0.95) -> Intervals:
        """The parameters' confidence intervals, in which a prior plays no part."""
        estimate = self._fitted
        if isinstance(estimate, ConjugateEstimate):
            estimate = ConjugateEstimate(estimate.conjugacy, estimate.summary, "ml", None)
        return estimate.intervals(level)

    def credible_interval(self, level: float = 0.95) -> Intervals:
        """The central intervals of the parameters' posterior."""
        if self._fitted.posterior is None:
            raise DensitasError(
                "Maximum likelihood has no posterior. Use confidence_interval, or fit with method='bayes'."
            )
        return self._fitted.intervals(level)

    def predictive_interval(self, level: float = 0.95) -> tuple[float, float]:
        """Where one new value will fall, allowing for the uncertainty in the parameters."""
        return self._fitted.predictive_interval(level)

    def quantile(self, share: float, level: float = 0.95) -> Quantile:
        """An estimated quantile with its error and interval, and whether it lies beyond the data."""
        return self._fitted.quantile(share, level, self._state.span if hasattr(self, "_state") else WHOLE_LINE)

    def survival(self, x: Any, level: float = 0.95) -> Survival:
        """P(X > x), with an interval for the uncertainty in the parameters.

        Parameters
        ----------
        x : number or array
        level : float, default 0.95

        Returns
        -------
        value, low, high
            Each has the shape of `x`.

        Examples
        --------
        >>> from densitas import Parametric
        >>> found = Parametric("exponential").fit([1.0, 2.0, 3.0]).survival(2.0)
        >>> round(found.value, 3), round(found.low, 2), round(found.high, 2)
        (0.368, 0.09, 0.81)
        """
        return self._fitted.survival(x, level)

    def goodness_of_fit(self, statistic: str = "ad", replicates: int = 499) -> goodness.GoodnessOfFit:
        """Test the family by "ad", "ks" or "cvm", against simulations from the fit that are each fitted afresh."""
        check_choice("statistic", statistic, goodness.STATISTICS)
        check_count("replicates", replicates)
        fit = self._fitted
        if self.observations_ is not None and not self.observations_.is_alike:
            raise DensitasError("A test of fit cannot imitate entry or exposure. Compare families by their BIC.")
        if not isinstance(fit, LikelihoodEstimate):
            if self.observations_ is None or not isinstance(fit.point, Univariate):
                raise DensitasError(
                    "A test of fit needs the values of one number. Give them all to fit, not to partial_fit."
                )
            fit = maximum_likelihood(FamilyOptions.of(self).with_families(self.family_).form, self.observations_)
        if not goodness.can_simulate(fit.data):
            raise DensitasError(
                "A test of fit must imitate the censoring, which it can only do if that is all on one side."
            )
        return goodness.bootstrap(fit.form, fit.point, fit.data, statistic, replicates, generator(self.random_state))

    def log_likelihood(self, X: Any) -> float:
        """The log-probability of a whole sequence. Under "bayes" its values share their unknown parameters."""
        if self._fitted.log_evidence is None or self.method_ != "bayes":
            return float(self.score_samples(X).sum())
        further = copy(self)
        further.prior = self.prior_
        return cast(float, further.partial_fit(X).log_evidence_) - self._fitted.log_evidence

    def summary(self, level: float = 0.95, quantiles: Sequence[float] = (), at: Sequence[float] = ()) -> FitSummary:
        """The estimates with their errors and intervals, to print. Under a prior, every method's side by side.

        `at` adds the survival function, the hazard and the limited expected value at those values.
        """
        main, refusals = self._fitted, {}
        estimates: dict[str, Estimate] = {}
        if isinstance(main, ConjugateEstimate) and main.posterior is not None:
            for method in ("ml", "map", "mean"):
                try:
                    estimates[method] = ConjugateEstimate(main.conjugacy, main.summary, method, main.prior)
                except NoEstimate as error:
                    refusals[method] = str(error)
        if not any(estimate.posterior for estimate in estimates.values()):
            estimates[self.method_] = main
        first, wanted = self.distribution_.schema.columns[0], tuple(self.quantile(share, level) for share in quantiles)
        names = self.distribution_.columns
        labels = first.labels if isinstance(first, Labels) else tuple(names) if len(names) > 1 else ()
        return FitSummary(
            self.family_,
            estimates,
            refusals,
            level,
            wanted,
            self.observations_,
            labels,
            getattr(self, "ranking_", None),
            tuple(self._at(float(x), level) for x in at),
        )

    def _at(self, x: float, level: float) -> dict[str, float]:
        (survival, low, high), law = self.survival(x, level), self._fitted.point
        return {"at": x, "survival": survival, "low": low, "high": high} | {
            "hazard": law.hazard(x),
            "limited_mean": law.limited_mean(x),
        }

    def plot(self, kind: str | None = None, *, data: Any = None, ax: Any = None, parameter: str | None = None) -> Any:
        """Draw the "density", "cdf", "qq", "pp" or "tail" of the leading families, or a `parameter`'s "posterior".

        The default is the posterior if there is one, and otherwise the density. Returns the Matplotlib axes.
        """
        self._require_fit()
        return display.plot("fit", self, kind, parameter, data, ax)

    def report(
        self, path: str | os.PathLike[str], data: Any = None, *, level: float = 0.95, quantiles: Sequence[float] = ()
    ) -> None:
        """Write the summary and every plot as a self-contained HTML page. A fit of several columns needs `data`."""
        display.write_page("fit", self, path, data, level, quantiles)

    def describe(self) -> str:
        params = self._fitted.point.params
        return self.family_ if any(map(np.ndim, params.values())) else f"{self.family_}({spell_params(params)})"

    def score_held_out(self, X: Any, folds: Any, sample_weight: Any = None) -> Floats | None:
        """Each row's log-density under the fit to all other folds, from merged statistics and with no refitting.

        `folds` numbers each row's fold. None means that this family, or these rows, need the plain loop.
        """
        try:
            return held_out_scores(FamilyOptions.of(self), FamilyInputs.of(X, sample_weight), np.asarray(folds))
        except DensitasError:
            return None


def candidates_for(sample: Sample) -> dict[str, Parametric]:
    """The families worth cross-validating on a table of one number, simplest first. Only its schema is consulted."""
    column = sample.schema.columns[0]
    if len(sample.schema) > 1 or not isinstance(column, Number) or column.kind == "date":
        return {}
    return {name: Parametric(name) for name in families_for(column)}
