"""The file that SemEval's scorer takes: a JSON array with each meme's `id` and `labels`."""

import json
import os
from collections.abc import Iterable, Sequence

from ...featurestore import HmfsError


def check_submission(path: str | os.PathLike[str]) -> None:
    from ...queries.output import check_destination

    if check_destination(path).suffix.lower() not in (".json", ".txt"):
        raise HmfsError(f"a submission is JSON, but its name is '{path}'. End it in .json or .txt.")


def write_submission(
    memes: Iterable[tuple[str, Sequence[str] | None]], path: str | os.PathLike[str]
) -> None:
    """A meme that has no score gets no labels, since the scorer wants every id."""
    from ...queries.output import writing

    with writing(path) as draft, draft.open("w", encoding="ascii") as file:
        file.write("[")
        for number, (id, labels) in enumerate(memes):
            file.write("," * bool(number) + "\n" + json.dumps({"id": id, "labels": labels or []}))
        file.write("\n]\n")
