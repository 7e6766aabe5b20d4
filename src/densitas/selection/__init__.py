"""Resampling, scores and significance tests: `evaluate`, `compare`, `select` and `fit`."""
