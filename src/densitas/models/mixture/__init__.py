"""Gaussian mixtures with labels and missing values, fitted by EM."""
