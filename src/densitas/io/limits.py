"""The largest inputs that are accepted. docs/files.md states them."""

MOST_COLUMNS = 20_000
MOST_MODELLED_COLUMNS = 5000  # of the default model, whose search compares every pair
MOST_LABELS = 100_000  # in one modelled column
LONGEST_LINE = 1 << 24  # characters
LARGEST_MODEL = 1 << 32  # bytes of a model file, unpacked
LARGEST_DOCUMENT = 1 << 28  # bytes of the JSON in it, which takes many times its size in memory
