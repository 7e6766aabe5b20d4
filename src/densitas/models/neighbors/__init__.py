"""Nearest-neighbour estimates."""
