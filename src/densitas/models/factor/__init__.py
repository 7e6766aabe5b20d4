"""Factor analysis, for tables of hundreds or thousands of numbers."""

SAVED_CLASSES = {"common_factors": "law:CommonFactors"}
