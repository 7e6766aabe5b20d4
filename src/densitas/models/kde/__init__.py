"""Kernel density estimates. In their sums, lengths are in bandwidths and a cost is minus a log-probability."""
