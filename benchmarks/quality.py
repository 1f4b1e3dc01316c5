"""AUROC of each head at its defaults, on grouped folds of train and on dev.

    python benchmarks/quality.py DATA STORE [--features a,b] [--heads auto,mlp]

STORE is made if it is missing. Compare designs by the folds: dev is too small, and is the check.
"""

import argparse

from measure import cpu_name

from hmfs.encoders import embed
from hmfs.featurestore import ingest
from hmfs.heads import fit
from hmfs.heads.estimators import BUILT_IN


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("store")
    parser.add_argument("--features", default="siglip2,siglip2_text")
    parser.add_argument("--heads", default=",".join(["auto", *BUILT_IN]))
    given = parser.parse_args()
    ingest(given.store, given.data)
    embed(given.store, *given.features.split(","))
    print(f"{cpu_name()}\n\n| Head | Folds of train | Dev | Seconds |\n|---|---|---|---|")
    for head in given.heads.split(","):
        result = fit(given.store, head, features=given.features, name="benchmark")
        folds, dev = result.fold_metrics["auroc"], result.metrics["auroc"]
        print(f"| `{head}` | {folds} | {dev} | {result.seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
