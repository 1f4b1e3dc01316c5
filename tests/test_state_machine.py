"""Any order of ingest, edit, embed, crash and delete leaves what a plain dictionary would hold."""

import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from crashing import dying_at
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from PIL import Image
from toys import Toy, vector_of

from hmfs.encoders import embed
from hmfs.featurestore import Store, compact, ingest
from hmfs.queries import delete, sql

IDS = st.sampled_from(["1", "01", "9007199254740993", "é'", "b"])
CAPTIONS = st.sampled_from(["NA", "one", "two", "three"])
COLOURS = st.sampled_from(["red", "green", "blue"])
MEMES = st.fixed_dictionaries({"text": CAPTIONS, "label": st.integers(0, 1), "colour": COLOURS})
TOYS = {"words": Toy(), "pixels": Toy(name="pixels", reads="image")}
STEPS = st.integers(0, 12)


class Killed(BaseException):
    pass


def kill():
    raise Killed


def picture(colour):
    return Image.new("RGB", (4, 4), colour)


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.store = Store(self.folder / "store")
        self.memes = {}
        self.embedded = {name: set() for name in TOYS}
        """The ids that must have a vector. After a crash, others may too."""

    def teardown(self):
        shutil.rmtree(self.folder)

    def paint(self, id, colour):
        picture(colour).save(self.folder / f"{id}.png")

    def note(self, id, meme):
        for name, field in (("words", "text"), ("pixels", "colour")):
            if self.memes.get(id, {}).get(field) != meme[field]:
                self.embedded[name].discard(id)
        self.memes[id] = meme

    @initialize(memes=st.dictionaries(IDS, MEMES, min_size=2))
    def begin(self, memes):
        self.ingest(memes)

    @rule(memes=st.dictionaries(IDS, MEMES, min_size=1))
    def ingest(self, memes):
        for id, meme in memes.items():
            self.paint(id, meme["colour"])
        rows = [
            {"id": id, "img": f"{id}.png", "text": meme["text"], "label": meme["label"]}
            for id, meme in memes.items()
        ]
        (file := self.folder / "train.json").write_text(json.dumps(rows))
        result = ingest(self.store, file, overwrite=True)
        assert result.added == len(memes.keys() - self.memes.keys())
        assert result.unchanged == sum(self.memes.get(id) == meme for id, meme in memes.items())
        for id, meme in memes.items():
            self.note(id, meme)

    @rule(id=IDS, colour=COLOURS)
    def repaint_and_embed(self, id, colour):
        if id in self.memes:
            self.paint(id, colour)
            embed(self.store, TOYS["pixels"])
            self.memes[id] = {**self.memes[id], "colour": colour}
            self.embedded["pixels"] = set(self.memes)

    @rule(name=st.sampled_from(sorted(TOYS)), label=st.sampled_from([None, 0, 1]))
    def embed(self, name, label):
        chosen = {id for id, meme in self.memes.items() if label in (None, meme["label"])}
        result = embed(self.store, TOYS[name], where=None if label is None else f"label = {label}")
        assert result.computed + result.reused == len(chosen)
        assert result.computed <= len(chosen - self.embedded[name])
        self.embedded[name] |= chosen

    @rule(name=st.sampled_from(sorted(TOYS)), step=STEPS)
    def crash_in_embed(self, name, step):
        with suppress(Killed), dying_at(step, kill):
            embed(self.store, TOYS[name])

    @rule(step=STEPS)
    def crash_in_compact(self, step):
        with suppress(Killed), dying_at(step, kill):
            compact(self.store)

    @rule(id=IDS)
    def delete(self, id):
        if self.memes.pop(id, None):
            assert delete(self.store, id).memes == [id]
            for ids in self.embedded.values():
                ids.discard(id)

    @rule(name=st.sampled_from(sorted(TOYS)))
    def delete_feature(self, name):
        if name in self.store.snapshot().features:
            delete(self.store, features=[name])
            self.embedded[name].clear()

    @invariant()
    def equals_the_dictionary(self):
        rows = sql(self.store, "FROM memes").to_pylist()
        assert sorted(row["id"] for row in rows) == sorted(self.memes)
        for row in rows:
            meme = self.memes[row["id"]]
            assert (row["text"], row["label"]) == (meme["text"], meme["label"])
            for name, item in (("words", meme["text"]), ("pixels", picture(meme["colour"]))):
                if row.get(name) or row["id"] in self.embedded[name]:
                    assert row[name] == vector_of(item).tolist()


TestMachine = Machine.TestCase
# Shrinking a failure would take minutes of disk work.
TestMachine.settings = settings(max_examples=15, stateful_step_count=20, phases=[Phase.generate])
