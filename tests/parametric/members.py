"""Members of every family of one number. A new family joins the tests by a line here."""

import densitas as d

CONTINUOUS = [
    d.Normal(3, 2),
    d.LogNormal(1, 0.7),
    d.Exponential(2),
    d.Gamma(0.3, 2),
    d.Gamma(400, 2),
    d.InverseGamma(3, 2),
    d.Weibull(0.6, 3),
    d.Weibull(40, 3),
    d.Logistic(1, 2),
    d.LogLogistic(3, 2),
    d.Burr(2, 1.5, 3),
    d.Beta(0.4, 3),
    d.StudentT(3, 1, 2),
    d.Laplace(1, 2),
    d.Gumbel(1, 2),
    d.GEV(0.3, 1, 2),
    d.GEV(-0.4, 1, 2),
    d.Pareto(2.5, 3),
    d.Lomax(2.5, 3),
    d.GeneralizedPareto(0.4, 2),
    d.GeneralizedPareto(-0.4, 2),
    d.InverseGaussian(2, 3),
    d.Uniform(1, 4),
]
COUNTS = [
    d.Poisson(4),
    d.Geometric(0.2),
    d.NegativeBinomial(2, 7),
    d.Bernoulli(0.3),
    d.Binomial(0.3, 12),
    d.BetaBinomial(2, 3, 12),
]
MODIFIED = [
    d.ZeroInflated(d.Gamma(3, 2), 0.2),
    d.ZeroInflated(d.Poisson(3), 0.2),
    d.Shifted(d.Weibull(2, 3), 10),
    d.Truncated(d.Normal(0, 1), -0.5, 2),
    d.Truncated(d.Normal(0, 1), 45),
    d.Truncated(d.Poisson(2), 1),
]
