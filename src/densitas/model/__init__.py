"""What `fit` returns, and its file format."""
