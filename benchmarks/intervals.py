"""How often the 95% intervals hold the truth, and how often equal runs are told apart.

python benchmarks/intervals.py
"""

import numpy as np

from hmfs.heads.measuring.metrics import estimate

DRAWS = 1000
# Distinct memes, the classes' shares, how far apart the classes score, and whether memes recur.
CASES = [
    (20, (0.6, 0.4), 1.1, False),
    (30, (0.5, 0.5), 2.1, False),
    (177, (0.65, 0.35), 1.1, False),
    (500, (0.5, 0.5), 0.4, False),
    (500, (0.95, 0.05), 1.4, False),
    (40, (0.6, 0.4), 1.1, True),
    (177, (0.65, 0.35), 1.1, True),
    (1000, (0.65, 0.35), 1.1, True),
    (177, (0.65, 0.28, 0.07), 1.3, False),
    (177, (0.65, 0.28, 0.07), 1.3, True),
]
random = np.random.default_rng(0)
METRICS = ("auroc", "average_precision", "accuracy", "precision", "recall", "f1", "brier")


def two_equal_runs(memes: int, shares: tuple[float, ...], gap: float, reposts: bool) -> list[dict]:
    copies = np.minimum(random.zipf(2.2, memes), 25) if reposts else 1
    groups, classes = np.repeat(np.arange(memes), copies), len(shares)
    truth = random.choice(classes, memes, p=shares)[groups]

    def noise() -> np.ndarray:
        own = random.normal(size=(len(groups), classes))
        return 0.9 * random.normal(size=(memes, classes))[groups] + 0.436 * own

    shared, runs = noise(), []
    for _ in range(2):
        evidence = 0.95 * shared + 0.312 * noise() + gap * np.eye(classes)[truth]
        odds = np.exp(gap * evidence) * shares
        runs.append(estimate(truth, odds / odds.sum(axis=1)[:, None], odds.argmax(axis=1), groups))
    return runs


def main() -> None:
    print("coverage / false wins for:", ", ".join(METRICS))
    for memes, shares, gap, reposts in CASES:
        truth = two_equal_runs(400_000, shares, gap, reposts=False)[0]
        draws = [two_equal_runs(memes, shares, gap, reposts) for _ in range(DRAWS)]
        cells = []
        for name in METRICS:
            pairs = [(one[name], other[name]) for one, other in draws if one[name] and other[name]]
            low, high = np.transpose([one.interval() for one, _ in pairs])
            _, least, most = np.transpose([one.minus(other) for one, other in pairs])
            covered = np.mean((low <= truth[name].value) & (truth[name].value <= high))
            cells.append(f"{covered:.3f}/{np.mean((least > 0) | (most < 0)):.3f}")
        print(*cells, f" {memes} memes {shares}{' with reposts' * reposts}")


if __name__ == "__main__":
    main()
