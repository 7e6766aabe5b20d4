"""Resampling, scores and significance tests."""
