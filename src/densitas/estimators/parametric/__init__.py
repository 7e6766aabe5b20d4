"""The parametric estimator, and the steps from its options and inputs to a summary."""
