"""The only classes that a model file can name. A tag and its class's field names are part of the file format."""

from densitas import families

CLASSES = {
    "bound": "distributions.base:Bound",
    "conditioned": "distributions.views:Conditioned",
    "evidence": "table.evidence:Evidence",
    "entry": "model.leaderboard:Entry",
    "evaluation": "evaluation.results:Evaluation",
    "gaussian_mixture": "distributions.mixture:GaussianMixture",
    "labels": "table.columns:Labels",
    "leaderboard": "model.leaderboard:Leaderboard",
    "model": "model.fitted:Model",
    "number": "table.columns:Number",
    "point_masses": "distributions.point_masses:PointMasses",
    "product": "distributions.product:Product",
    "relation": "table.relations:Relation",
    "schema": "table.schema:Schema",
    "spelling": "table.cells:Spelling",
    "warp": "distributions.warp:Warp",
    "warped": "distributions.warp:Warped",
    "binned": "distributions.binned:Binned",
    "hidden_tree": "distributions.latent_tree:HiddenTree",
    "stack": "distributions.stack:Stack",
    "histogram": "distributions.histogram:Bins",
    "kernel_mixture": "distributions.kernel:KernelMixture",
    "correlated_kernels": "distributions.kernel_matrix:CorrelatedKernels",
} | {name: f"families.{module}:{name}" for name, module in families.HOMES.items()}
