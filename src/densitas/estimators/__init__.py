"""Thin scikit-learn shells: configuration in, Distribution out."""
