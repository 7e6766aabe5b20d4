"""Kernel density estimates. In their sums, lengths are in bandwidths and a cost is minus a log-probability."""

SAVED_CLASSES = {
    "kernel_mixture": "law:KernelMixture",
    "correlated_kernels": "correlated:CorrelatedKernels",
}
