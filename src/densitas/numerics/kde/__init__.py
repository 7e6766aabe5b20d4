"""Sums of kernels. Lengths here are in bandwidths, and a cost is minus a log-probability."""
