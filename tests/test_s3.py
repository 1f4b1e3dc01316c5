"""Every command, on a store in a bucket of a real S3 server."""

import pytest
import s3
from drawn_task import SCRATCH, draw_task
from fitted import fill, fit_run
from kit import draw_memes, holders_of, put
from served import client_of
from toys import Toy

from hmfs.encoders import embed
from hmfs.encoders.catalogue import BUILT_IN
from hmfs.featurestore import Store, ingest, review, status
from hmfs.featurestore.remote.s3 import calling
from hmfs.heads import finetune, predict, study
from hmfs.heads.studies import Experiment, Fit, Study
from hmfs.queries import delete, sql

pytestmark = pytest.mark.real
WORDS, PIXELS = Toy(), Toy(name="pixels", reads="image")


@pytest.fixture(autouse=True)
def toys(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for toy in (WORDS, PIXELS):
        monkeypatch.setitem(BUILT_IN, toy.name, toy)


def test_commands_answer_as_they_do_on_a_folder(s3_store, store, bucket, hmfs, tmp_path):
    memes = s3.upload(draw_memes(tmp_path / "memes", 60), bucket / "data")
    image, said = f"{memes}/img/00003.png", []
    commands = [
        ["ingest", memes],
        ["embed", "--encoder", "words", "--encoder", "pixels"],
        ["embed", "--encoder", "pixels"],
        ["sql", "FROM memes"],
        ["similar", "00003", "--feature", "pixels"],
        ["similar", "--image", image, "--feature", "pixels"],
        ["predict", "run", "--split", "dev"],
        ["predict", "run", image, "--text", "a caption"],
        ["predict", "run", f"{memes}/img"],
        ["evaluate", "run"],
        ["sql", "FROM predictions"],
        ["audit"],
        ["delete", "00003", "--yes"],
        ["sql", "SELECT count(*) FROM memes JOIN predictions USING (id)"],
    ]

    def run(place, *command):
        said.append(hmfs(*command, "--store", place.path, "--json"))
        return said[-1].json

    for command in commands:
        assert run(s3_store, *command) == run(store, *command), command
        if command[0] == "embed":
            for place in (s3_store, store):
                run(place, "fit", "--head", "logistic", "--name", "run", "--trials", "0")
    run(s3_store, "review", "00004", "1")
    assert run(s3_store, "sql", "SELECT id FROM reviews") == [{"id": "00004"}]
    assert [each["name"] for each in run(s3_store, "runs")] == ["run"]
    run(s3_store, "evaluate", "run", "--report", "report.html")
    assert "data:image/jpeg" in (tmp_path / "report.html").read_text()
    run(s3_store, "export", "run", "exported")
    assert predict(None, "exported", image, text="a") == predict(s3_store, "run", image, text="a")
    assert run(s3_store, "compact")["bytes_after"] > 0
    assert run(s3_store, "status")["store"] == str(s3_store.path)

    copy = Store(s3.download(s3_store.path, tmp_path / "copy"))
    assert sql(copy, "FROM memes JOIN predictions USING (id) ORDER BY id") == sql(
        s3_store, "FROM memes JOIN predictions USING (id) ORDER BY id"
    )
    for secret in (s3.KEY, s3.SECRET):
        assert holders_of(copy, secret.encode()) == []
        assert not any(secret in each.out + each.err for each in said)
    assert list(s3_store.path.glob("locks/*")) == []


def test_the_server_reads_and_reviews_a_store_in_a_bucket(s3_store, bucket, tmp_path):
    ingest(s3_store, str(s3.upload(draw_memes(tmp_path / "memes", 40), bucket / "data")))
    embed(s3_store, PIXELS)
    fit_run(s3_store, features="pixels", trials=0)
    with client_of(s3_store, "run") as client:
        [expected] = predict(s3_store, "run", where="id = '00003'")
        assert client.post("/predict", json={"id": "00003"}).json()["score"] == expected.score
        assert client.get("/api/picture?id=00003").headers["content-type"] == "image/jpeg"
        assert client.post("/api/review", json={"id": "00003", "label": 1}).status_code == 200
        # Only the sandbox, another process, sees this condition.
        asked = {
            "id": "00004",
            "where": "id IN (SELECT id FROM reviews JOIN predictions USING (id))",
        }
        assert [each["id"] for each in client.post("/similar", json=asked).json()] == ["00003"]


def test_a_folder_that_is_uploaded_is_a_store(s3_store, store):
    fill(store)
    fit_run(store)
    s3.upload(store.path, s3_store.path)
    assert predict(s3_store, "run", split="dev") == predict(store, "run", split="dev")
    assert delete(s3_store, "meme000").affected_runs == ["run"]


def test_a_model_is_finetuned_and_a_study_is_resumed(s3_store, tmp_path, caplog):
    draw_task(s3_store, tmp_path / "img", train=30, dev=10)
    done = finetune(s3_store, "cnn-gru", settings=SCRATCH | {"epochs": 1})
    assert b"<svg" in done.plot.read_bytes()
    assert str(done.plot).startswith(str(s3_store.path))
    assert predict(s3_store, done.run, next((tmp_path / "img").iterdir()), text="a")[0].score

    arm = Fit("words", "logistic", ("words",), trials=0)
    design = Study(name="one", title="One", source="here", experiments={1: Experiment("It", [arm])})
    study(s3_store, design)
    runs = sql(s3_store, "SELECT name, created FROM runs")
    study(s3_store, design)
    assert (len(runs), sql(s3_store, "SELECT name, created FROM runs")) == (2, runs)


@pytest.mark.parametrize("versioned", [False, True])
def test_a_deleted_meme_is_gone_from_all_that_the_bucket_keeps(
    s3_store, bucket, tmp_path, versioned
):
    scope = {"Bucket": bucket.bucket}
    with calling(str(bucket)) as client:
        if versioned:
            client.put_bucket_versioning(**scope, VersioningConfiguration={"Status": "Enabled"})
    fill(s3_store, train=40, dev=10)
    embed(s3_store, WORDS)
    put(s3_store, {"id": ["meme007"], "text": ["its second caption"]})
    fit_run(s3_store, head="knn", features="signal")
    review(s3_store, "meme007", 1)
    (bucket / "mine").write_bytes(b"not the store's")
    client.create_multipart_upload(**scope, Key=(s3_store.table / "data/cut.lance").key)

    def kept():
        versions = client.list_object_versions(**scope)["Versions"]
        found = (
            client.get_object(**scope, Key=v["Key"], VersionId=v["VersionId"]) for v in versions
        )
        return b"".join(each["Body"].read() for each in found)

    traces = [b"meme007", b"caption007", b"its second caption"]
    assert all(trace in kept() for trace in traces)
    delete(s3_store, "meme007")
    assert [trace for trace in traces if trace in kept()] == []
    assert "Uploads" not in client.list_multipart_uploads(**scope)
    assert (bucket / "mine").exists()
    assert (status(s3_store).memes, status(s3_store).runs) == (59, ["run"])
    assert list(s3_store.journals.glob("*")) == []


def test_settings_may_come_from_the_aws_files_alone(s3_store, s3_server, tmp_path, monkeypatch):
    files = {
        "AWS_CONFIG_FILE": f"[profile me]\nregion = eu-west-1\nendpoint_url = {s3_server.endpoint}",
        "AWS_SHARED_CREDENTIALS_FILE": f"[me]\naws_access_key_id = {s3.KEY}\n"
        f"aws_secret_access_key = {s3.SECRET}",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    for name in s3.aws_variables("").keys() - {"AWS_EC2_METADATA_DISABLED", *files}:
        monkeypatch.delenv(name)
    for name, value in ({n: str(tmp_path / n) for n in files} | {"AWS_PROFILE": "me"}).items():
        monkeypatch.setenv(name, value)
    with calling("s3://") as client:  # Before any request, which must stay on loopback.
        assert client.meta.endpoint_url == s3_server.endpoint
    put(s3_store, {"id": ["a"], "text": ["one"]})
    assert embed(s3_store, WORDS).computed == 1


def test_mistakes_get_a_message_without_the_credentials(
    s3_store, bucket, hmfs, monkeypatch, tmp_path
):
    assert "there is no store at s3://" in hmfs("status").err
    assert "does not exist" in hmfs("status", "--store", "s3://nowhere/store").err
    (bucket / "theirs/file").touch()
    (bad := tmp_path / "bad.csv").write_text("text\n")
    assert "has other files" in hmfs("ingest", bad, "--store", bucket / "theirs").err
    assert hmfs("ingest", bad).code == 1
    assert not s3_store.path.exists()

    put(s3_store, {"id": ["a"], "text": ["one"]})
    for name in ("AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID"):
        monkeypatch.setenv(name, "mistyped")
        refused = hmfs("status")
        assert "refuses your AWS credentials" in refused.err
        assert not any(secret in refused.err for secret in ("mistyped", s3.KEY))
        with pytest.raises(Exception, match="denies access") as through_lance:
            s3_store.dataset()
        assert "mistyped" not in str(through_lance.getrepr(style="native", chain=True))
