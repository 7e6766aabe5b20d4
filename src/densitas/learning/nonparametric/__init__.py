"""Choosing bandwidths, bins and neighbours."""
