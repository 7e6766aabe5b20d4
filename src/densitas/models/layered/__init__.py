"""An exact core, explained columns and weights as one law, and the integration that its queries need."""

SAVED_CLASSES = {
    "with_sums": "migration:WithSums",
    "layered": "law:Layered",
    "layers": "layers:Layers",
}
