"""Laws of one column given others: rules, and boosted trees on a linear start."""

SAVED_CLASSES = {
    "by_rule": "rules:ByRule",
    "ordered": "rules:Ordered",
    "label_regression": "regression:LabelRegression",
    "number_regression": "regression:NumberRegression",
    "missingness": "regression:Missingness",
    "predictor": "predictor:Predictor",
    "forest": "predictor:Forest",
}
