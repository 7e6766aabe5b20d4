"""Latent trees."""

SAVED_CLASSES = {
    "binned": "binned:Binned",
    "hidden_tree": "law:HiddenTree",
}
