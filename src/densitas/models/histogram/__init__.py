"""Histograms."""

SAVED_CLASSES = {
    "histogram": "law:Bins",
}
