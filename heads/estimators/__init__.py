"""The built-in heads. Each module is imported when one of its heads is first asked for."""

BUILT_IN = {
    "logistic": "logistic:Logistic",
    "kernel": "kernel:Kernel",
    "knn": "knn:Knn",
    "xgboost": "trees:XGBoost",
    "mlp": "neural:Mlp",
    "concat": "neural:Concat",
    "mean": "neural:Mean",
    "gated": "neural:Gated",
    "align": "neural:Align",
    "cross": "neural:Cross",
    "rgcl": "neural:Rgcl",
    "hierarchical": "hierarchical:Hierarchical",
    "momenta": "momenta:Momenta",
}
