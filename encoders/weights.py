"""Published weights, the one thing that hmfs fetches by itself, and weights in a user's folder."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ..featurestore import HmfsError
from ..featurestore.fingerprints import digest
from ..featurestore.progress import log

TRUST = "HMFS_TRUST_REMOTE_CODE"
# No pickles. The numbered folders hold the steps of a sentence-transformers model.
_WANTED = ["*.json", "model*.safetensors", "*.txt", "*.model", "[0-9]*/model.safetensors"]
_OTHER_FOLDERS = "[!0-9]*/*"
_CONVERTER = "SFconvertbot"


def is_trusted(repo: str) -> bool:
    """Whether the user lets this model run its own code. No store or run can say so for them."""
    return repo in os.environ.get(TRUST, "").split(",")


def read_config(folder: Path, name: str) -> Any:
    """One of a model's JSON files. An absent one is empty."""
    return json.loads((folder / name).read_bytes()) if (folder / name).exists() else {}


def cached_weights(repo: str, revision: str | None) -> Path | None:
    """The folder that holds a model, if it is on this machine. With no revision, the newest."""
    if Path(repo).is_absolute():
        return Path(repo) if Path(repo).is_dir() else None
    from huggingface_hub import constants

    snapshots = Path(constants.HF_HUB_CACHE, f"models--{repo.replace('/', '--')}", "snapshots")
    folders = [f for f in snapshots.glob("*") if revision in (None, f.name) and _is_whole(f)]
    return max(folders, key=os.path.getmtime, default=None)


def fetch_weights(repo: str, revision: str | None, needs: str = "config.json") -> Path:
    """Downloads a model unless it is cached. `needs` is a file that a cut download could lack."""
    if Path(repo).is_absolute():
        if revision not in (None, current_revision(repo)):
            raise HmfsError(
                f"the model in {repo} has changed since this feature was made. Put it back as "
                f"it was, or make a new version with: hmfs embed --encoder {repo}"
            )
        return Path(repo)
    folder = cached_weights(repo, revision)
    if folder and (folder / needs).exists() and not is_trusted(repo):
        return folder
    return _download(repo, revision)


def current_revision(repo: str, branch: str | None = None) -> str:
    """What pins a model as it is today: a commit, which this downloads, or a folder's hash."""
    if Path(repo).is_absolute():
        return _hash_of(Path(repo))
    try:
        folder = _download(repo, branch)
        if not _is_whole(folder) and not branch and (converted := _converted(repo)):
            folder = _download(repo, converted)
    except HmfsError:
        if branch or not (folder := cached_weights(repo, None)):
            raise
    _require_whole(folder, repo)
    return folder.name


def _is_whole(folder: Path) -> bool:
    shards = read_config(folder, "model.safetensors.index.json").get("weight_map", {}).values()
    files = {"config.json", *(shards or ["model.safetensors"])}
    return all((folder / name).exists() for name in files)


def _require_whole(folder: Path, repo: str) -> None:
    if not _is_whole(folder):
        raise HmfsError(
            f"{repo} lacks config.json or model.safetensors, and hmfs loads no pickles. Give a "
            "folder that has both, as `save_pretrained` writes them."
        )


def _hash_of(folder: Path) -> str:
    _require_whole(folder, str(folder))
    hashes = {}
    for file in sorted([*folder.glob("*"), *folder.glob("[0-9]*/*")]):
        name = file.relative_to(folder).as_posix()
        if file.is_file() and any(fnmatchcase(name, wanted) for wanted in [*_WANTED, "*.py"]):
            with file.open("rb") as opened:
                hashes[name] = hashlib.file_digest(opened, "sha256").hexdigest()
    return digest(json.dumps(hashes).encode())


def _download(repo: str, revision: str | None) -> Path:
    if not cached_weights(repo, None):
        log.info("Downloading %s.", repo)
    wanted = [*_WANTED, "*.py"] if is_trusted(repo) else _WANTED
    with _hub(repo) as hub:
        folder = hub.snapshot_download(
            repo, revision=revision, allow_patterns=wanted, ignore_patterns=_OTHER_FOLDERS
        )
    return Path(folder)


def _converted(repo: str) -> str | None:
    """Where a model is published as a pickle, the hub's own bot offers safetensors on a branch."""
    with _hub(repo) as hub:

        def pickles(revision: str) -> set[str]:
            files = hub.list_repo_tree(repo, revision=revision)
            return {file.blob_id for file in files if file.path.endswith(".bin")}

        offers = hub.get_repo_discussions(repo, author=_CONVERTER, discussion_type="pull_request")
        published = pickles("main")
        for offer in sorted(offers, key=lambda offer: -offer.num):
            if offer.author == _CONVERTER and pickles(offer.git_reference) == published:
                return offer.git_reference
    return None


@contextmanager
def _hub(repo: str) -> Iterator[Any]:
    import huggingface_hub

    # Otherwise each request would name the libraries and programs that are running.
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        yield huggingface_hub
    except Exception as error:  # The hub's and the HTTP client's errors share no base.
        reason = str(error).strip().partition("\n")[0].removeprefix("Got: ").rstrip(".")
        raise HmfsError(
            f"cannot download {repo}: {reason}. Check the name and the network, or copy the "
            "model into the Hugging Face cache ($HF_HOME) from another machine."
        ) from None
