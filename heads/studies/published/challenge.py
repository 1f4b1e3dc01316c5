"""What the challenge's entries added, step by step (arXiv 2012.12871 and 2012.01002)."""

from ..design import Blend, Experiment, Finetune, Study

SMALLER = {"epochs": 2, "depth": 2}
UPSAMPLED = {"confounders": 3}
REWEIGHTED = UPSAMPLED | {"class_weight": 1.8}
SEARCHED = {"blend": "search"}

# UNITER leads because it did in the paper. Picking the best here would be tuning on dev.
UNITER, *OTHERS = [
    Finetune("UNITER", "uniter", quick=SMALLER, published=0.780),
    Finetune("VisualBERT", "visualbert", quick=SMALLER, published=0.741),
    Finetune("MMBT", "mmbt", quick=SMALLER),
    Finetune("Oscar", "oscar", quick=SMALLER, published=0.720),
    Finetune("ViLBERT", "vilbert", quick=SMALLER, published=0.730),
    Finetune("LXMERT", "lxmert", quick=SMALLER, published=0.723),
]
UPSAMPLING = Finetune("confounders x 3", "uniter", settings=UPSAMPLED, quick=SMALLER)
REWEIGHTING = Finetune("positives x 1.8", "uniter", settings=REWEIGHTED, quick=SMALLER)
FOLDS = Finetune(
    "a model for each fold",
    "uniter",
    settings=REWEIGHTED | {"folds": 15, "ensemble": True},
    quick=SMALLER | {"folds": 3},
)
ENSEMBLE = Blend("all six models", (FOLDS, *OTHERS), settings=SEARCHED, published=0.807)
RULES = Blend("with rules", ENSEMBLE.members, settings=SEARCHED | {"rules": True}, published=0.923)

STUDY = Study(
    name="challenge",
    title="The challenge's ladder",
    source="Hateful Memes",
    experiments={
        1: Experiment("Region models", [UNITER, *OTHERS]),
        2: Experiment("Upsampling", [UPSAMPLING], against=1),
        3: Experiment("Reweighting", [REWEIGHTING], against=2),
        4: Experiment("Folds", [FOLDS], against=3),
        5: Experiment("Ensemble", [ENSEMBLE], against=4),
        6: Experiment("Pair and triple rules", [RULES], against=5),
    },
)
