"""Fitting families, by likelihood or under conjugate priors, and ranking them."""
