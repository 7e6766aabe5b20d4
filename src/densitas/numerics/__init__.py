"""Log-space helpers, mergeable statistics, compiled kernels and the thread pool."""
