"""From an arm to its run: the saved one, unless something that it depends on has changed."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from ... import heads
from ...encoders import embed
from ...encoders.origins import resolve
from ...encoders.text_columns import find_text_column
from ...featurestore import Feature, Progress, Store
from ...featurestore.fingerprints import digest as hash_of
from ...featurestore.progress import log
from ...featurestore.refresh import refresh_images
from ...featurestore.texts import OF_COLUMN
from ...queries import Database
from ..evaluation.scored import Scored, score_split
from ..saved.run import Run
from .design import Arm, Blend, Finetune, Fit, Study
from .sample import HELD_OUT, Sample, digest, labelled

QUICK_FIT, QUICK_FINETUNE = 10_000, 1_000
"""The most training memes that `--quick` gives to each kind of arm."""
QUICK_TRIALS = 5
_KEY = "study.key"


@dataclass
class Trainer:
    store: Store
    study: Study
    sample: Sample
    quick: bool
    as_published: bool
    progress: Progress
    _embedded: set[tuple[str, str | None]] = field(default_factory=set)

    def lacks_images(self, arm: Arm) -> bool:
        if self.sample.has_images:
            return False
        names, _, pictures = self._needs(arm)
        return pictures or any(
            "image" in resolve(name, self.store.snapshot()).feature.reads
            for name in self._computed(names)
        )

    def scored(self, arm: Arm, seed: int, on_dev: bool) -> Scored:
        """The arm's scores for dev. `on_dev` tunes it there too."""
        run, where = self._run(arm, seed, on_dev), self._where(arm)
        return score_split(Database(self.store), run, "dev", where, (), self.progress)

    def _run(self, arm: Arm, seed: int, on_dev: bool) -> Run:
        given: dict[str, Any] = {"settings": self._settings(arm, on_dev)}
        if isinstance(arm, Blend):
            members = [self._run(member, seed, on_dev) for member in arm.members]
            train, what = heads.ensemble, [member.name for member in members]
            depends = [member.created for member in members]
        else:
            assert isinstance(arm, Fit | Finetune)
            train, what = (
                (heads.fit, arm.head) if isinstance(arm, Fit) else (heads.finetune, arm.model)
            )
            given |= {"seed": seed, "where": self._where(arm)}
            if isinstance(arm, Fit):
                given |= {"features": arm.features, "trials": self._trials(arm)}
            else:
                given |= {"judged": labelled(given["where"])}
            features = self._embed(arm)
            depends = digest(Database(self.store), given["where"], features, on_dev)
        name = self._name(arm, seed, on_dev)
        key = hash_of(json.dumps([what, given, depends], sort_keys=True).encode())
        if name in self.store.runs.names():
            # It lies in the run's folder, so it goes when the run is replaced or deleted.
            saved = self.store.runs.folder(name, _KEY) / _KEY
            if saved.exists() and saved.read_text() == key:
                return Run.open(self.store, name)
            log.info(f"The memes or settings of {name} have changed.")
        log.info(f"Training {name}.")
        shown = {} if isinstance(arm, Blend) else {"progress": self.progress}
        train(self.store, what, name=name, **given, **shown)  # pyright: ignore[reportArgumentType]
        self.store.runs.add(name, _KEY, key.encode())
        return Run.open(self.store, name)

    def _settings(self, arm: Arm, on_dev: bool) -> dict[str, Any]:
        settings = {**arm.settings, **(arm.quick if self.quick else {})}
        if isinstance(arm, Blend):
            return settings
        settings |= {"tune_on": "dev"} if on_dev else {}
        return {**self.study.settings, **settings} | (
            {} if self.sample.dev else {"holdout": HELD_OUT}
        )

    def _trials(self, arm: Fit) -> int:
        # With nothing to tune, there would be no optimism to measure.
        return min(arm.trials, QUICK_TRIALS * self.as_published) if self.quick else arm.trials

    def _where(self, arm: Arm) -> str | None:
        most = QUICK_FIT if isinstance(arm, Fit) else QUICK_FINETUNE
        return self.sample.at_most(most if self.quick else None)

    def _name(self, arm: Arm, seed: int, on_dev: bool) -> str:
        """After the first equal arm. Each way of running a study keeps runs of its own."""
        every = ((n, a) for n, each in self.study.experiments.items() for a in each.arms)
        number, first = next((number, other) for number, other in every if other == arm)
        words = [self.study.name, str(number), *re.findall(r"[\w.]+", first.name.lower())]
        marks = {
            "quick": self.quick,
            "tuned": self.quick and isinstance(arm, Fit) and self._trials(arm),
            "on-dev": on_dev,
            hash_of(str(self.sample.where).encode())[:6]: self.sample.where,
            f"seed{seed}": seed,
        }
        return "-".join([*words, *(mark for mark, applies in marks.items() if applies)])

    def _embed(self, arm: Arm) -> list[Feature]:
        """Brings all that the arm reads up to date, for the memes that it will see."""
        (names, columns, pictures), where = self._needs(arm), self._where(arm)
        if pictures:
            memes = Database(self.store).select(["id"], where=labelled(where))
            refresh_images(self.store, memes["id"], self.progress)
        for name in self._computed(names):
            if (name, where) not in self._embedded:
                embed(
                    self.store, self._version(name), where=labelled(where), progress=self.progress
                )
                self._embedded.add((name, where))
        return [*map(self.store.snapshot().feature, names), *columns]

    def _needs(self, arm: Arm) -> tuple[list[str], list[Feature], bool]:
        """A file's column comes as a feature that only says what it reads."""
        wanted, pictures = arm.needs()
        names, columns = [name for name in wanted if not name.startswith(OF_COLUMN)], []
        for typed in (name.removeprefix(OF_COLUMN) for name in wanted if name not in names):
            column, source = find_text_column(self.store.snapshot(), typed)
            if source:
                names.append(source.name)
            else:
                columns.append(Feature(column, {}, (OF_COLUMN + column,)))
        return names, columns, pictures

    def _version(self, name: str) -> Feature | str:
        """The store's current version, which is the one that training reads."""
        return self.store.snapshot().features.get(name, name)

    def _computed(self, names: Any) -> list[str]:
        """All but the vectors that the user ingested."""
        stored = self.store.snapshot().features
        return [name for name in names if name not in stored or stored[name].reads]
