"""Checking a table against a model: wrong values, and drift from the training rows."""
