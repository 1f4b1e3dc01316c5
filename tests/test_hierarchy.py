"""`ingest --hierarchy`, and SemEval's files."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hmfs.featurestore import HmfsError, ingest
from hmfs.featurestore.hierarchy import Hierarchy
from hmfs.featurestore.reading.hierarchies import persuasion, read_hierarchy

PETS = {"animal": [], "cat": ["animal"], "toy": [], "teddy": ["animal", "toy"]}
OBFUSCATION = "Obfuscation, Intentional vagueness, Confusion"


@pytest.fixture
def save(tmp_path):
    def write(name, content):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / name

    return write


def memes(*labels, start=0):
    return [{"id": str(n), "text": f"meme {n}", "labels": x} for n, x in enumerate(labels, start)]


def column(store, name):
    return store.snapshot().memes([name])[name].to_pylist()


def test_the_built_in_graph_is_that_of_semeval():
    graph = persuasion()
    assert (len(graph.parents), len(graph.inner)) == (30, 8)
    assert sum(len(parents) == 2 for parents in graph.parents.values()) == 6


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("h.json", {"ROOT": ["animal", "toy"], "animal": ["cat", "teddy"], "toy": ["teddy"]}),
        ("h.json", {"animal": ["cat", "teddy"], "toy": "Teddy", "cat": []}),
        ("h.json", {"things": {"animal": {"cat": None, "teddy": {}}, "toy": [{"teddy": []}]}}),
        ("h.json", '{"animal": ["cat"], "toy": ["teddy"], "animal": ["teddy"]}'),
        ("h.csv", "parent,child\nanimal,cat\nanimal,teddy\ntoy,teddy\n"),
        ("h.csv", "Pets\n\nChild;Parent\nanimal;\ncat;animal\nteddy;animal\nteddy;toy\n;\n"),
        ("h.tsv", "parent\tchild\nroot\tanimal\nanimal\tcat\nanimal\tteddy\ntoy\tteddy\n"),
    ],
)
def test_every_layout_gives_the_same_graph(save, name, content):
    assert read_hierarchy(save(name, content)).parents == PETS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"ROOT": ["a"], "a": ["b"], "b": ["c"], "c": ["A"]}, "cycle: 'a' > 'b' > 'c' > 'a'"),
        ({"a": ["a", "b"]}, "cycle: 'a' > 'a'"),
        ({"a": ["ROOT"]}, "root under 'a'"),
        ({}, "no labels"),
        (["a", "b"], "not a hierarchy"),
        ('{"a": [', "not valid JSON"),
        ('{"a":' * 5000 + "1" + "}" * 5000, "levels deep"),
        ({f"n{n}": [f"n{n + 1}"] for n in range(1500)}, "levels deep"),
        ({"a": [f"n{n}" for n in range(3000)]}, "2,000 nodes"),
    ],
    ids=range(9),
)
def test_a_bad_hierarchy_is_refused_by_name(store, save, content, message):
    with pytest.raises(HmfsError, match=message):
        ingest(store, save("train.json", memes(["a"])), hierarchy=save("h.json", content))
    assert not store.exists()


@settings(max_examples=50)
@given(links=st.sets(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=1))
def test_a_graph_is_read_whole_unless_it_has_a_cycle(tmp_path_factory, links):
    reach = set(links)
    for _ in range(3):
        reach |= {(a, d) for a, b in reach for c, d in reach if b == c}
    file = tmp_path_factory.mktemp("graph") / "h.csv"
    file.write_text("parent,child\nROOT,\n" + "".join(f"n{a},n{b}\n" for a, b in links))
    if any(a == b for a, b in reach):
        with pytest.raises(HmfsError, match="cycle"):
            read_hierarchy(file)
        return
    graph = read_hierarchy(file)
    for node in {end for link in links for end in link}:
        assert graph.extended([f"n{node}"]) == {
            f"n{node}",
            *(f"n{a}" for a, b in reach if b == node),
        }
    assert all(child > parent for child, parent in graph.edges(list(graph.parents)))


def test_the_hierarchy_outlives_later_ingests_and_checks_them(store, save, hmfs):
    ingest(store, save("train.json", memes(["Smears"], [])), hierarchy="persuasion")
    ingest(store, save("dev.json", memes(["thought_terminating cliche", "Ethos"], start=2)))
    labels = [["Smears"], [], ["Thought-terminating cliché", "Ethos"]]
    assert (Hierarchy.of(store.snapshot()), column(store, "label")) == (persuasion(), labels)

    stray = save("test.json", memes(["Doubt", "Smeers"], start=3))
    refused = hmfs("ingest", stray)
    assert refused.code and column(store, "label") == labels
    assert all(part in refused.err for part in ("'Smeers'", "line 1", "Did you mean 'Smears'?"))
    ingest(store, stray, ignore="Smeers")
    assert column(store, "label")[-1] == ["Doubt"]


def test_another_hierarchy_must_hold_the_stored_labels(store, save):
    ingest(store, train := save("train.json", memes(["cat"], ["dog"])))
    pets = save("h.json", {"animal": ["cat"], "toy": ["teddy"]})
    with pytest.raises(HmfsError, match="'1' has the label 'dog'"):
        ingest(store, save("dev.json", memes(["teddy"], start=2)), hierarchy=pets)
    ingest(store, save("train.json", memes(["cat"], ["teddy"])), hierarchy=pets)
    assert Hierarchy.of(store.snapshot()).extended(["teddy"]) == {"toy", "teddy"}
    ingest(store, train, hierarchy="none")
    assert not Hierarchy.of(store.snapshot())


def test_a_spreadsheet_of_techniques_gives_lists(store, save):
    rows = f'id,text,label\n1,a,Smears\n2,b,"{OBFUSCATION}"\n3,c,"Doubt, {OBFUSCATION}, Slogans"\n'
    ingest(store, save("train.csv", rows), hierarchy="persuasion")
    assert column(store, "label") == [["Smears"], [OBFUSCATION], ["Doubt", OBFUSCATION, "Slogans"]]


def test_semeval_files_load_as_published(store, save):
    older = [{"id": "1_batch_2", "labels": ["Smears"], "text": "ONE\n\nTWO\n"}]
    newer = [{"id": "65635", "text": "ΕΝΑ\\nДВА", "labels": ["Doubt"], "link": "null"}]
    files = (
        save("training_set_task1.txt", json.dumps(older, indent=4)),
        save("validation.json", newer),
    )
    ingest(store, *files, hierarchy="persuasion")
    ingest(store, save("ar_subtask1_test_unlabeled.json", [{"id": "00001", "text": "أ\\nب"}]))
    assert column(store, "text") == ["ONE\n\nTWO\n", "ΕΝΑ\nДВА", "أ\nب"]
    assert column(store, "split") == ["train", "dev", "test"]
    assert column(store, "label") == [["Smears"], ["Doubt"], None]


@pytest.mark.parametrize(("label", "text"), [("Smears", "C:\new"), ("computers", "C:\\new")])
def test_only_semeval_spells_line_breaks_with_a_backslash(store, save, label, text):
    ingest(store, save("train.json", [{"id": "1", "text": "C:\\new", "labels": [label]}]))
    assert column(store, "text") == [text]
