"""Persuasion techniques, SemEval-2024 Task 4 (iqbal-sk/Detecting-Persuasion-Techniques-in-Memes).

No arm is searched, so that two of them differ in one thing only. The designs and the losses are
compared on captions, which both subtasks have.
"""

from ..design import Experiment, Fit, Study

CAPTION, PAIR = ("siglip2_text",), ("siglip2", "siglip2_text")


def arm(name: str, features: tuple[str, ...] = CAPTION, **settings: str | float) -> Fit:
    return Fit(name, "hierarchical", features, trials=0, settings=settings)


STUDY = Study(
    name="persuasion",
    title="Persuasion techniques",
    source="SemEval-2024",
    metric="hierarchical_f1",
    experiments={
        1: Experiment(
            "Caption (subtask 1)",
            [
                Fit("mBERT", "hierarchical", ("mbert",), trials=0, published=0.573),
                arm("XLM-RoBERTa", ("xlm_roberta",)),
                arm("SigLIP 2"),
            ],
        ),
        2: Experiment(
            "With the picture (2a)",
            [arm("mBERT and ResNet-50", ("resnet50", "mbert")), arm("SigLIP 2 pair", PAIR)],
            against=1,
        ),
        3: Experiment(
            "Flat or hierarchical",
            [
                Fit("flat", "concat", CAPTION, trials=0, settings={"input_dropout": 0.7}),
                arm("by level", penalty=0),
                arm("by level, with the penalty"),
            ],
        ),
        4: Experiment(
            "Loss",
            [arm("BCE"), arm("focal", loss="focal"), arm("distribution-balanced", loss="balanced")],
        ),
        5: Experiment("The default", [Fit("auto, SigLIP 2 pair", "auto", PAIR, trials=0)], 1),
    },
)
