"""`hmfs demo`: the main job, command by command, in a store of its own."""

import hashlib
import io
import json
import shlex
from collections.abc import Iterator
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from .options import JsonOption
from .output import print_json, say, warn

_HOME = Path("hmfs-demo")
_DRAWN = 240
_RUN = "demo"
_SYNTHETIC = (
    "These memes are synthetic: hmfs drew them, with storms and complaints as the positive class. "
    "The encoders are real, but the scores say nothing about real memes."
)


def demo(
    data: Annotated[
        Path | None, typer.Argument(help="Your memes. Without it, hmfs draws some.")
    ] = None,
    store: Annotated[
        str | None, typer.Option(metavar="DIR", help="Default: a store of its own in ./hmfs-demo.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Run the main job from start to end, showing each command."""
    from .app import app
    from .drawing import draw_memes

    tell = warn if as_json else say
    if data is None:
        tell(_SYNTHETIC)
    folder = data.expanduser() if data else draw_memes(_HOME / "drawn", _DRAWN)
    place = hashlib.sha256(bytes(folder.resolve())).hexdigest()[:6]
    store = store or str(_HOME / f"store-{place}")
    steps = []
    for command in _commands(folder, store):
        tell(f"\n$ hmfs {' '.join(map(_typed, command))}")
        arguments = [*command, "--store", store, *["--json"] * as_json]
        printed = io.TextIOWrapper(written := io.BytesIO(), "utf-8", write_through=True)
        with redirect_stdout(printed) if as_json else nullcontext():
            if code := app(arguments, standalone_mode=False):
                raise SystemExit(code)
        if as_json:
            steps.append({"command": command, "result": json.loads(written.getvalue())})
    if as_json:
        print_json({"synthetic": data is None, "store": store, "steps": steps})
    if data is None:
        tell(f"\n{_SYNTHETIC}")
    tell(f"\nTo explore further, run: hmfs status --store {shlex.quote(store)}")


def _commands(folder: Path, store: str) -> Iterator[list[str]]:
    """Each is chosen once the one before has run, so that it suits the memes."""
    from ..featurestore.views import literal
    from ..queries import sql

    yield ["ingest", str(folder)]
    counts = """SELECT count(image) AS images, count(DISTINCT label) > 1 AS labels,
        bool_or(split = 'train') AND NOT bool_or(split = 'dev') AS no_dev FROM memes"""
    [has] = sql(store, counts).to_pylist()
    encoders = ["vit", "distilbert"] if has["images"] else ["distilbert"]
    yield ["embed", *(part for name in encoders for part in ("--encoder", name))]
    if has["labels"]:
        holdout = ["--set", "holdout=0.2"] if has["no_dev"] else []
        yield ["fit", "--head", "xgboost", "--name", _RUN, *holdout]
        yield ["evaluate", _RUN]
    else:
        warn("\nNothing is trained: that needs memes that differ in label.")

    usable = " AND ".join(f"{name} IS NOT NULL" for name in encoders)
    example = f"SELECT id, image, text FROM memes WHERE {usable} ORDER BY split, id LIMIT 1"
    for meme in sql(store, example).to_pylist():
        yield ["sql", f"SELECT * FROM nearest('{encoders[0]}', {literal(meme['id'])}, k := 5)"]
        query = ["--image", meme["image"]] if has["images"] else ["--text", meme["text"]]
        yield ["similar", *query, "-k", "5"]
        if has["labels"]:
            yield ["predict", _RUN, *[meme["image"]] * bool(has["images"]), "--text", meme["text"]]


def _typed(argument: str) -> str:
    """Quoted for a shell, in double quotes where that is safe and easier to read."""
    plain = "'" in argument and not set(argument) & set('"$`\\!')
    return f'"{argument}"' if plain else shlex.quote(argument)
