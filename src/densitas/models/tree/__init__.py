"""Latent trees."""
