"""Fitting latent trees."""
