from contract.subject import Subject

import densitas
from densitas.core.estimator import DensityEstimator


class UnderSchema(densitas.Parametric):
    """`Parametric` as `densitas.fit` uses it, with the table's schema fixing the measure."""

    fit = DensityEstimator.fit


SUBJECTS = {
    "normal": Subject(densitas.Parametric("normal"), ("size",)),
    "normal-bayes": Subject(densitas.Parametric("normal", method="bayes"), ("size",)),
    "gev": Subject(densitas.Parametric("gev"), ("size",)),
    "negative-binomial": Subject(densitas.Parametric("negative_binomial"), ("visits",)),
    "zero-inflated-gamma": Subject(densitas.Parametric("zero_inflated_gamma"), ("claim",)),
    "categorical": Subject(densitas.Parametric("categorical", method="bayes"), ("colour",)),
    "rounded-logistic": Subject(UnderSchema("logistic"), ("weight",)),
    "counted-normal": Subject(UnderSchema("normal"), ("visits",)),
    "point-mass-weibull": Subject(UnderSchema("weibull"), ("claim",)),
    "best-family": Subject(UnderSchema("auto"), ("visits",)),
    "rounded-multivariate-normal": Subject(UnderSchema("multivariate_normal"), ("size", "weight")),
}
