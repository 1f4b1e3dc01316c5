"""Writes a run as a folder that scores new memes without the store."""

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq

from ...featurestore import HmfsError, StoreLike
from .scoring import find_run, with_threshold


@dataclass(frozen=True)
class ExportResult:
    run: str
    folder: Path
    size: int  # in bytes
    threshold: float | None
    rules: bool
    holds_vectors: bool  # whether the head keeps vectors of training memes, as `knn` does
    holds_captions: bool  # or the words of a few, as `prompthate` does


def export(
    store: StoreLike,
    run: str,
    folder: str | os.PathLike[str],
    *,
    threshold: float | None = None,
    precision: float | None = None,
    recall: float | None = None,
) -> ExportResult:
    """Copies the model and its recipes. Of training memes, only what the model needs to score."""
    chosen = with_threshold(find_run(store, run), threshold, precision, recall)
    final = Path(folder).expanduser().resolve()
    if final.exists() and not (final.is_dir() and not any(final.iterdir())):
        raise HmfsError(f"'{folder}' exists and is not an empty folder. Name a new one.")
    final.parent.mkdir(parents=True, exist_ok=True)
    held: set[str] = set()
    with TemporaryDirectory(prefix=".hmfs-", dir=final.parent) as scratch:
        (draft := Path(scratch, "run")).mkdir()
        for file in chosen.model_files():
            if file.suffix == ".parquet":  # Only `delete` has a use for its ids.
                memory = pq.ParquetFile(file).read()
                kept = [name for name in memory.column_names if name != "id"]
                pq.write_table(memory.select(kept), draft / file.name)
                held.update(kept)
            else:
                shutil.copyfile(file, draft / file.name)
        # The condition that chose the training memes can quote their ids and captions.
        replace(chosen, folder=draft, where=None).save()
        draft.replace(final)
    files = list(final.iterdir())
    return ExportResult(
        run=chosen.name,
        folder=final,
        size=sum(file.stat().st_size for file in files),
        threshold=chosen.threshold,
        rules=chosen.rules,
        holds_vectors="vector" in held,
        holds_captions="caption" in held,
    )
