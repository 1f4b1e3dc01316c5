"""Published weights: the one thing that hmfs fetches by itself."""

from pathlib import Path

from ..featurestore import HmfsError
from ..featurestore.progress import log

# No pickles and no code.
_WANTED = ["*.json", "model*.safetensors", "*.txt", "*.model"]


def cached_weights(repo: str, revision: str | None) -> Path | None:
    """The folder that holds a model, if it is on this machine. `repo` may be a folder itself."""
    if Path(repo).is_absolute():
        return Path(repo) if Path(repo).is_dir() else None
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(repo, "config.json", revision=revision)
    folder = Path(config).parent if isinstance(config, str) else None
    return folder if folder and any(folder.glob("*.safetensors")) else None


def fetch_weights(repo: str, revision: str | None, needs: str = "config.json") -> Path:
    """Downloads a model unless it is cached. `needs` is a file that a cut download could lack."""
    if (folder := cached_weights(repo, revision)) and (folder / needs).exists():
        return folder
    if Path(repo).is_absolute():
        raise HmfsError(f"{repo} has no {needs}. Put the model back in that folder.")
    import huggingface_hub

    # Otherwise each request would name the libraries and programs that are running.
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    log.info("Downloading %s.", repo)
    try:
        folder = huggingface_hub.snapshot_download(
            repo, revision=revision, allow_patterns=_WANTED, ignore_patterns=["*/*"]
        )
    except Exception as error:  # The hub's and the HTTP client's errors share no base.
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise HmfsError(
            f"cannot download {repo}: {reason}. Check the network, or copy the model "
            "into the Hugging Face cache ($HF_HOME) from another machine."
        ) from None
    return Path(str(folder))
