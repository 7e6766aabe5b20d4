"""Learning algorithms, as plain functions on arrays."""
