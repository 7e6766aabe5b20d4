"""The contracts of a law and of an estimator, the queries and combinators written on them, and model files."""
