"""`runs`: what has been fitted, how it scored, and whether the store has changed under it."""

from dataclasses import dataclass
from typing import Any

from ...featurestore import HmfsError, StoreLike
from ...featurestore.errors import Unreachable
from ...featurestore.progress import log
from ..measuring.metrics import Metric
from .run import TRAINING, Run


@dataclass(frozen=True)
class RunSummary:
    name: str
    head: str
    target: str
    features: list[str]
    """Each as `name@version`."""
    rows: int
    created: str
    scored_on: str
    metrics: dict[str, Metric]
    """As measured when it was fitted."""
    threshold: float | None
    rules: bool
    seed: int
    trials: int
    where: str | None
    settings: dict[str, Any]
    heads: list[dict[str, Any]]
    changed: str | None


def runs(store: StoreLike = None) -> list[RunSummary]:
    """The store's runs, oldest first."""
    from ...queries import Database

    db, found = Database(store), []
    for name in db.store.runs.names():
        try:
            run = Run.load(db.store.runs.folder(name, TRAINING))
            changes = run.changes(db)
        except Unreachable:
            raise
        except HmfsError as error:
            log.warning(str(error))
            continue
        same = "head target rows created threshold rules seed trials where settings".split()  # noqa: SIM905
        found.append(
            RunSummary(
                name=name,
                features=[feature.column for feature in run.features],
                scored_on=run.summary["scored_on"],
                metrics={key: Metric(**each) for key, each in run.summary["metrics"].items()},
                heads=run.summary["heads"],
                changed=str(changes) or None,
                **{key: getattr(run, key) for key in same},
            )
        )
    return sorted(found, key=lambda run: run.created)
