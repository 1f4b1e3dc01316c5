"""What the fast path costs in quality: the same head, fitted on fast and on exact features.

    python benchmarks/decisions.py DATA STORE [--features a,b] [--head logistic] [--path merged]

STORE is made if it is missing. Training memes are scored out of fold, so all memes count. For
scale, the head is also fitted on the exact features with another seed.
"""

import argparse
from dataclasses import replace

from measure import cpu_name

from hmfs.encoders import Hardware, embed
from hmfs.encoders.catalogue import find_encoder
from hmfs.encoders.runtimes.loading import can_run
from hmfs.featurestore import ingest
from hmfs.heads import fit
from hmfs.queries import sql

DIFFERING = """
    SELECT count(*) AS memes, avg((fast.label != exact.label)::INT) AS share
    FROM predictions fast JOIN predictions exact USING (id)
    WHERE fast.run = $run AND exact.run = 'exact'
"""


def fast_version(name: str, wanted: str | None) -> object:
    """On the wanted path if it has that, or else its quickest, whichever the store began with."""
    recipe = find_encoder(name)
    runnable = (path for path in recipe.fast if can_run(path, Hardware("cpu")))
    precision = wanted if wanted in recipe.fast else next(runnable, "fp32")
    return replace(recipe, precision=precision).feature


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("store")
    parser.add_argument("--features", default="siglip2,siglip2_text")
    parser.add_argument("--head", default="logistic")
    parser.add_argument("--path")
    given = parser.parse_args()
    ingest(given.store, given.data)
    print(f"{cpu_name()}\n\n| Features | AUROC on folds | On dev |\n|---|---|---|")
    names = given.features.split(",")
    versions = {
        "fast": [fast_version(name, given.path) for name in names],
        "exact": [find_encoder(name).feature for name in names],
    }
    for run, features in versions.items():
        embedded = [f for f in embed(given.store, *features).features if f.name in names]
        columns = [f"{feature.name}@{feature.version}" for feature in embedded]
        result = fit(given.store, given.head, features=columns, name=run)
        paths = ", ".join(f"`{feature.name}` {feature.precision}" for feature in embedded)
        scores = (metrics["auroc"].value for metrics in (result.fold_metrics, result.metrics))
        print(f"| {paths} | {' | '.join(f'{score:.4f}' for score in scores)} |", flush=True)
    fit(given.store, given.head, features=columns, name="reseeded", seed=1)
    for run, what in (("fast", "the fast features"), ("reseeded", "another seed")):
        [found] = sql(given.store, DIFFERING, {"run": run}).to_pylist()
        print(f"\nWith {what}, {found['share']:.2%} of {found['memes']:,} decisions differ.")


if __name__ == "__main__":
    main()
