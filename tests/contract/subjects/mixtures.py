from contract.subject import Subject

import densitas
from densitas.models.factor.estimator import Factors

SUBJECTS = {
    "independent": Subject(densitas.Independent()),
    "mixture": Subject(densitas.Mixture(3)),
    "mixture-ml": Subject(densitas.Mixture(2, method="ml")),
    "mixture-tied": Subject(densitas.Mixture(3, covariance="tied")),
    "mixture-diagonal": Subject(densitas.Mixture(3, covariance="diagonal")),
    "mixture-warped": Subject(densitas.Mixture(2, warp=True)),
    "mixture-factor": Subject(densitas.Mixture(2, covariance="factor")),
    "mixture-average": Subject(densitas.MixtureAverage(warp=True)),
    "factors": Subject(Factors()),
    "latent-tree": Subject(densitas.LatentTree()),
    "screened": Subject(densitas.Screened(densitas.Mixture(2), target="colour")),
    "auto": Subject(densitas.AutoDensity(effort="quick")),
}
