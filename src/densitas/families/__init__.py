"""Parametric families: a file each, with the density, the ML estimate and any conjugate prior."""

# Each public class and its module. It is a plain table so that reading it imports nothing.
HOMES: dict[str, str] = {}
