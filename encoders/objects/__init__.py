"""Encoders of what is in a picture: detectors, crops, regions and words."""

from dataclasses import replace

from ..encoder import Encoder
from ..pretrained import DISTILBERT, RESNET50, VIT
from .crops import Crops
from .description import Description
from .detecting import Detector
from .detr import DetrRecipe
from .regions import Grid, MapRecipe, Regions
from .words import Attributes, Reread
from .yolo import Yolo, YoloRecipe

DETR = Detector(
    name="detr",
    about="DETR ResNet-50: boxes of COCO's objects",
    licence="Apache-2.0",
    network=DetrRecipe(
        name="detr",
        repo="facebook/detr-resnet-50",
        revision="1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    ),
    megabytes=167,
    confidence=0.7,
    size=800,
)
YOLO = Yolo(
    name="yolo",
    about="YOLOv8n, or your weights: boxes",
    licence="AGPL-3.0",
    network=YoloRecipe(name="yolo"),
    megabytes=7,
    weights="yolov8n.pt",
    confidence=0.25,
    overlap=0.45,
)
DESCRIPTION = Description(
    name="description",
    about="SmolVLM 256M: a sentence about the picture",
    licence="Apache-2.0",
    megabytes=518,
    repo="HuggingFaceTB/SmolVLM-256M-Instruct",
    revision="d039ab0d4b9311b617e8ffec1d06c8464364aeb3",
    prompt=(
        "<|im_start|>User:<fake_token_around_image><global-img><image><fake_token_around_image>"
        "Describe the picture in one short sentence.<end_of_utterance>\n"
        "Assistant: The picture shows"
    ),
)
_MAP = MapRecipe(
    name="resnet50_grid",
    repo=RESNET50.repo,
    revision=RESNET50.revision,
    megabytes=RESNET50.megabytes,
)
_READER = replace(DISTILBERT, fallback=None)


def _from_boxes(detector: Detector, suffix: str) -> list[Encoder]:
    name = detector.name
    largest = Crops(
        name=f"vit_{name}",
        about=f"ViT-B/16 of the largest box of {name}",
        licence=detector.licence,
        uses=detector,
        network=VIT,
        width=VIT.width,
        boxes=1,
        by="area",
    )
    top_five = replace(
        largest,
        name=f"vit_{name}_top5",
        about=f"ViT-B/16, the mean of the top five boxes of {name}",
        boxes=5,
        by="confidence",
    )
    regions = Regions(
        name=f"regions{suffix}",
        about=f"ResNet-50 and geometry for each box of {name}",
        licence=detector.licence,
        uses=detector,
        network=_MAP,
        width=RESNET50.width,
        size=448,
        boxes=10,
    )
    attributes = Attributes(
        name=f"attributes{suffix}",
        about=f"The object words of {name}, and their DistilBERT vector",
        licence=detector.licence,
        uses=detector,
        network=_READER,
        width=_READER.width,
        words=5,
    )
    return [detector, largest, top_five, regions, attributes]


ENCODERS = [
    *_from_boxes(DETR, ""),
    *_from_boxes(YOLO, "_yolo"),
    Grid(
        name="resnet50_grid",
        about="ResNet-50, a vector for each cell of a grid",
        licence=RESNET50.licence,
        network=_MAP,
        width=RESNET50.width,
        size=224,
    ),
    DESCRIPTION,
    Reread(
        name="distilbert_description",
        about="DistilBERT of the description",
        licence=DESCRIPTION.licence,
        uses=DESCRIPTION,
        network=_READER,
        width=_READER.width,
    ),
]
