"""Configuration in, Distribution out. `densitas.scikit` adds scikit-learn's conventions to each."""
