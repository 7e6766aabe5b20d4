"""The Distribution contract, the queries written on it, and the laws that models are built from."""
