"""A weight on whole rows, under which a model reproduces the pairwise moments of its training rows."""

SAVED_CLASSES = {
    "calibration": "law:Calibration",
    "features": "law:Features",
}
