from contract.subject import Subject

import densitas

SUBJECTS = {
    "independent": Subject(densitas.Independent()),
    "mixture": Subject(densitas.Mixture(3)),
    "mixture-ml": Subject(densitas.Mixture(2, method="ml")),
    "mixture-tied": Subject(densitas.Mixture(3, covariance="tied")),
    "mixture-diagonal": Subject(densitas.Mixture(3, covariance="diagonal")),
    "mixture-warped": Subject(densitas.Mixture(2, warp=True)),
}
