"""Fitting Gaussian mixtures with labels and gaps, by EM."""
