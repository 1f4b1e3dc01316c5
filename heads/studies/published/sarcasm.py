"""The baselines and ablations of hierarchical fusion (Cai, Cai and Wan, ACL 2019)."""

from typing import Any

from ..design import Experiment, Finetune, Study

UNFUSED = {"early_fusion": False, "representation_fusion": False, "modality_fusion": False}
TOP_LAYER = {"layers": 1, "epochs": 2}


def paper(name: str, using: str, published: float | None = None, **changes: Any) -> Finetune:
    """The paper's design, whose words' vectors come from no transformer."""
    settings = {"using": using, "pretrained": False, "learning_rate": 2e-3, **changes}
    quick = {"width": 64, "epochs": 6}
    return Finetune(name, "sarcasm-fusion", settings=settings, quick=quick, published=published)


def ablations(using: str, published: float | None = None) -> list[Finetune]:
    return [
        paper("hierarchical fusion", using, published),
        paper("no early fusion", using, early_fusion=False),
        paper("no representation fusion", using, representation_fusion=False),
        paper("concatenation", using, **UNFUSED),
    ]


ALONE = [
    paper("BiLSTM", "text", **UNFUSED),
    paper("text CNN", "text", reader="cnn", **UNFUSED),
    paper("attributes", "attributes", **UNFUSED),
]
WITH_ROBERTA = [
    Finetune("RoBERTa", "text", settings={"columns": "text"}, quick=TOP_LAYER, published=0.797),
    Finetune(
        "fusion over RoBERTa",
        "sarcasm-fusion",
        settings={"using": "text,attributes"},
        quick=TOP_LAYER,
    ),
]

STUDY = Study(
    name="sarcasm",
    title="Sarcasm by hierarchical fusion",
    source="MMSD2.0's test split",
    metric="accuracy",
    experiments={
        1: Experiment("One input", ALONE),
        2: Experiment("Image alone", [paper("image", "image", **UNFUSED)], against=1),
        3: Experiment("Text and attributes", ablations("text,attributes")),
        4: Experiment("All three inputs", ablations("text,image,attributes", 0.706)),
        5: Experiment("Pretrained words", WITH_ROBERTA, against=3),
    },
    settings={"tweets": True},
)
