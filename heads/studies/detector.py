"""Whether a study's crops can come from YOLO, as published, or must come from DETR."""

from typing import Any, cast

from ...encoders.jobs.versions import configure
from ...encoders.objects import YOLO
from ...featurestore import HmfsError, Snapshot

CROPS, STAND_IN = "vit_yolo", "vit_detr"


def why_not_yolo(snapshot: Snapshot) -> str | None:
    from huggingface_hub import is_offline_mode

    if CROPS in snapshot.features:
        return None
    recipe = cast(Any, configure(YOLO, snapshot, {})).recipe()
    # A study that began with DETR goes on with it, whatever the network does today.
    if not recipe.is_cached() and (STAND_IN in snapshot.features or is_offline_mode()):
        return f"its weights are not on this machine. To get them: hmfs embed --encoder {CROPS}"
    try:
        recipe.weights()
    except HmfsError as error:
        return str(error)
    return None
