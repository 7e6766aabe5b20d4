"""The sample space: columns, schema inference, frames to matrices and back, and files."""
