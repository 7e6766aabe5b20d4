"""A folder for each kind of model, with its law, its fitting and its estimator."""
