"""Laws of one column given others: rules, and boosted trees on a linear start."""
