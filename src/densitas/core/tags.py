"""The only classes that a model file can name. A tag and its class's field names are part of the file format."""

from densitas import families

CLASSES = {
    "bound": "core.distribution:Bound",
    "calendar": "core.calendar:Calendar",
    "column_type": "io.dtypes:ColumnType",
    "conditioned": "core.views:Conditioned",
    "evidence": "table.evidence:Evidence",
    "entry": "core.leaderboard:Entry",
    "evaluation": "core.evaluation:Evaluation",
    "gaussian_mixture": "models.mixture.law:GaussianMixture",
    "key": "table.identifiers:Key",
    "labels": "table.columns:Labels",
    "leaderboard": "core.leaderboard:Leaderboard",
    "model": "core.model:Model",
    "number": "table.columns:Number",
    "on_calendar": "core.calendar:OnCalendar",
    "original": "table.layout:Original",
    "point_masses": "core.point_masses:PointMasses",
    "product": "core.product:Product",
    "relation": "table.relations:Relation",
    "schema": "table.schema:Schema",
    "spelling": "io.cells:Spelling",
    "warp": "core.warp:Warp",
    "warped": "core.warp:Warped",
    "binned": "models.tree.binned:Binned",
    "hidden_tree": "models.tree.law:HiddenTree",
    "stack": "core.stack:Stack",
    "histogram": "models.histogram.law:Bins",
    "kernel_mixture": "models.kde.law:KernelMixture",
    "correlated_kernels": "models.kde.correlated:CorrelatedKernels",
} | {name: f"families.{module}:{name}" for name, module in families.HOMES.items()}
