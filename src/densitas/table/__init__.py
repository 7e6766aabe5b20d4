"""The sample space: columns, their inference, and the coded matrix."""
