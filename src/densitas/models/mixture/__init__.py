"""Gaussian mixtures with labels and missing values, fitted by EM."""

SAVED_CLASSES = {
    "gaussian_mixture": "law:GaussianMixture",
}
