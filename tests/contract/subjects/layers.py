import numpy as np
from contract.subject import Subject

import densitas
from densitas.core.distribution import Bound
from densitas.core.estimator import DensityEstimator
from densitas.models.explained.fitting import Recipe
from densitas.models.layered.fitting import Builder


class Explaining(DensityEstimator):
    """A mixture with a chain of explained columns of every sort, whether or not they would be chosen."""

    def __init__(self, calibrates=True, cv=None):
        self.calibrates = calibrates
        self.cv = cv  # the regressions hold rows out

    def fit_sample(self, sample):
        sample = sample.narrowed()
        core = densitas.Mixture(2, random_state=0).fit_sample(sample.select((0, 2))).distribution_
        recipes = [Recipe(3, (4, 1, 2)), Recipe(1, (0, 4)), Recipe(4, (0, 2))]
        builder = Builder(sample, np.random.default_rng(0).permutation(len(sample)), False, self.calibrates, True)
        self.distribution_ = Bound(sample.schema, builder.build(core, recipes, None, None).law)
        return self


SUBJECTS = {
    "explained": Subject(Explaining(calibrates=False)),
    "explained-calibrated": Subject(Explaining()),
    "target-label": Subject(densitas.AutoDensity(effort="quick", target="colour")),
    "target-number": Subject(densitas.AutoDensity(effort="quick", target="claim")),
}
