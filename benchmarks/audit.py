"""What the audit finds of planted reposts, templates and wrong labels, and how it scales.

    python benchmarks/audit.py planted DATA [--seed 1] [--memes 1200]
    python benchmarks/audit.py labels STORE [--seed 1]
    python benchmarks/audit.py scale FOLDER [--memes 100000 1000000] [--no-pictures]
    python benchmarks/audit.py reviews FOLDER [--memes 100000]

`planted` changes memes of the data folder, and audits them with all of its others. The thresholds
were set on seed 0, which draws on the folder's even rows; odd seeds draw on the odd ones.
`labels` flips 5% of an embedded store's binary labels, in a copy.
`scale` builds synthetic stores in the folder. One meme in twenty uses one template with no caption
in the table, and another in twenty one blank picture.
"""

import argparse
import json
import random
import shutil
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import planting
import pyarrow as pa
from measure import HMFS, cpu_name, run
from PIL import Image
from synthetic import build

from hmfs.encoders.thumbnails import SIDE, THUMBNAILS
from hmfs.featurestore import Store, ingest, review
from hmfs.featurestore.columns import IMAGE_HASH
from hmfs.featurestore.draft import Draft
from hmfs.featurestore.features import DONE
from hmfs.featurestore.intake import intake
from hmfs.featurestore.memes import Upsert
from hmfs.queries import Audit, audit

Pairs = dict[str, list[tuple[str, str]]]


def put(store: Store, **columns: Any) -> None:
    with intake(store) as job:
        job.put(lambda snapshot: Upsert(pa.table(columns)))


def plant(store: Store, folder: Path, count: int, seed: int) -> tuple[Pairs, Pairs]:
    """Adds the changed memes. Returns the pairs of reposts and of templates, by their change."""
    chance, reposts, templates = random.Random(seed), defaultdict(list), defaultdict(list)
    memes = [m for m in store.snapshot().memes(["id", "image", "text"]).to_pylist() if m["image"]]
    phrases = [m["text"].split() for m in memes if m["text"].isascii() and len(m["text"]) > 20]
    rows = []

    def add(picture: Image.Image, text: str) -> str:
        id = f"planted{len(rows)}"
        picture.save(folder / f"{id}.bmp")
        rows.append({"id": id, "image": f"{id}.bmp", "text": text})
        return id

    def caption() -> str:
        return " ".join(chance.choice(phrases)[: chance.randint(4, 14)])

    for number, meme in enumerate(chance.sample(memes[seed % 2 :: 2], count)):
        picture, turn = Image.open(store.locate(meme["image"])).convert("RGB"), number // 2
        if number % 2:
            change = planting.REPOSTS[turn % len(planting.REPOSTS)]
            copy = add(change(picture, chance), planting.retyped(meme["text"], chance))
            reposts[change.__name__].append((meme["id"], copy))
            continue
        letter, style = planting.TEMPLATES[turn % len(planting.TEMPLATES)], chance.random()
        one, other = (
            add(planting.recompressed(letter(picture, text, random.Random(style)), chance), text)
            for text in (caption(), caption())
        )
        templates[f"{letter.__name__}, against the original"].append((meme["id"], one))
        templates[f"{letter.__name__}, against another caption"].append((one, other))
    (folder / "planted.jsonl").write_text("\n".join(map(json.dumps, rows)))
    ingest(store, folder / "planted.jsonl")
    return reposts, templates


def show(title: str, found: Audit, kind: str, planted: Pairs) -> None:
    place = {id: n for n, f in enumerate(found.findings) if f.kind == kind for id in f.ids}
    together = {
        name: [place.get(one, -1) == place.get(other) for one, other in pairs]
        for name, pairs in planted.items()
    }
    every = [each for some in together.values() for each in some]
    print(f"  {title}: {sum(every)} of {len(every)}, {np.mean(every):.1%}")
    for name, some in together.items():
        print(f"    {name}: {np.mean(some):.1%}")


def planted(data: Path, count: int, seed: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        ingest(store := Store(Path(folder, "store")), data)
        reposts, templates = plant(store, Path(folder), count, seed)
        ids = store.snapshot().memes(["id"])["id"]
        for title in ("With captions in the table", "With captions only in the pixels"):
            print(title)
            found = audit(store, kinds="duplicate,template")
            show("reposts found", found, "duplicate", reposts)
            show("templates called reposts", found, "duplicate", templates)
            show("templates found", found, "template", templates)
            put(store, id=ids, text=[""] * len(ids))


def labels(original: Path, seed: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        store = Store(shutil.copytree(original, Path(folder, "store")))
        memes = store.snapshot().memes(["id", "label"]).drop_null()
        flipped = memes.filter(np.random.default_rng(seed).random(len(memes)) < 0.05)
        put(store, id=flipped["id"], label=1 - flipped["label"].to_numpy())
        named = {finding.ids[0] for finding in audit(store, kinds="label").findings}
    hits = len(named.intersection(flipped["id"].to_pylist()))
    print(
        f"Of {len(flipped)} flipped labels in {len(memes):,}, {hits} are among {len(named)} named"
    )


def add_pictures(store: Store) -> None:
    """Writes thumbnails straight into the table, since a million files would take hours."""
    memes, random = store.snapshot().memes(["id", "text"]), np.random.default_rng(0)
    texts = np.array(memes["text"].to_pylist(), object)
    originals = np.array([int(text.rpartition(" ")[2]) for text in texts])
    blank, template = originals % 20 == 0, originals % 20 == 1
    files = np.where(blank, "blank", memes["id"].to_pylist()).tolist()
    put(
        store,
        id=memes["id"],
        image=files,
        text=np.where(template, "", texts),
        **{IMAGE_HASH: files},
    )
    # Each original's picture is three of these, which are smooth like thumbnails, added together.
    blobs = random.integers(85, size=(4096, 12, 12), dtype=np.uint8)
    layers = np.array([Image.fromarray(blob).resize((SIDE, SIDE)) for blob in blobs])
    chosen = random.integers(len(layers), size=(len(texts), 3))[originals]

    def write(draft: Draft) -> None:
        feature = THUMBNAILS.feature
        draft.declare_feature(feature, THUMBNAILS.value_type())
        for index, span in enumerate(draft.snapshot.spans):
            pictures = layers[chosen[span]].sum(axis=1, dtype=np.uint8)
            pictures[template[span], SIDE // 6 :] = layers[:3, SIDE // 6 :].sum(axis=0)
            pictures += random.integers(2, size=pictures.shape, dtype=np.uint8)
            pictures[blank[span]] = 255
            values = pa.array([picture.tobytes() for picture in pictures], THUMBNAILS.value_type())
            columns = {feature.column: values, feature.outcome: [DONE] * len(values)}
            draft.write(index, pa.table(columns))

    store.change(write)


def scale(folder: Path, counts: list[int], pictures: bool) -> None:
    first = None
    for count in counts:
        if not (store := Store(folder / f"{count}{'-pictures' * pictures}")).exists():
            build(store, count)
            if pictures:
                add_pictures(store)
        seconds, megabytes = run([HMFS, "audit", "--json", "--store", store.path])
        first = first or seconds
        print(f"{count:,} memes: {seconds:.1f} s ({seconds / first:.1f} x), {megabytes:,.0f} MB")


def reviews(folder: Path, count: int) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        store = build(Path(scratch, "store"), count, width=8)
        for name, turns, change in (
            ("a review", 100, lambda id: review(store, id, 1)),
            ("a commit of one label", 10, lambda id: put(store, id=[id], label=[None])),
        ):
            began = time.perf_counter(), time.process_time()
            for turn in range(turns):
                change(f"m{turn}")
            wall, cpu = np.subtract((time.perf_counter(), time.process_time()), began) * 1e3 / turns
            print(f"{name}: {wall:.0f} ms, {cpu:.0f} ms of processor time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["planted", "labels", "scale", "reviews"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--memes", type=int, nargs="+")
    parser.add_argument("--no-pictures", action="store_true")
    options = parser.parse_args()
    print(cpu_name())
    if options.what == "planted":
        planted(options.folder, (options.memes or [1200])[0], options.seed)
    elif options.what == "labels":
        labels(options.folder, options.seed)
    elif options.what == "reviews":
        reviews(options.folder, (options.memes or [100_000])[0])
    else:
        scale(options.folder, options.memes or [100_000, 1_000_000], not options.no_pictures)


if __name__ == "__main__":
    main()
