"""The eleven experiments of shruti-sivakumar/Multimodal-Hateful-Memes-Detection."""

from ..design import Experiment, Finetune, Fit, Study

PAIR = ("vit", "distilbert")
CROPS = ("vit_yolo", "distilbert")
SMALLER = {"epochs": 4, "size": 96}

EXPERIMENTS = {
    1: Experiment("Image alone", [Fit("ResNet-50", "mlp", ("resnet50",), published=0.5306)]),
    2: Experiment("Caption alone", [Fit("DistilBERT", "mlp", ("distilbert",), published=0.6333)]),
    3: Experiment(
        "Image encoder",
        [
            Fit("ResNet-50", "concat", ("resnet50", "distilbert"), published=0.6547),
            Fit("ViT", "concat", PAIR, published=0.6506),
        ],
    ),
    4: Experiment(
        "Object crops",
        [
            Fit("whole image", "concat", PAIR, published=0.6633),
            Fit("crops", "concat", CROPS, published=0.6611),
        ],
    ),
    5: Experiment(
        "Text encoder",
        [
            Fit("DistilBERT", "concat", CROPS, published=0.6633),
            Fit("RoBERTa", "concat", ("vit_yolo", "roberta"), published=0.6364),
        ],
    ),
    6: Experiment(
        "Fusion",
        [
            Fit("concat", "concat", PAIR, published=0.6697),
            Fit("mean", "mean", PAIR, published=0.6447),
            Fit("gated", "gated", PAIR, published=0.6589),
        ],
    ),
    7: Experiment(
        "Classifier",
        [
            Fit("logistic", "logistic", PAIR, trials=50, published=0.6094),
            Fit("XGBoost", "xgboost", PAIR, published=0.6239),
            Fit("MLP", "mlp", PAIR, published=0.6516),
        ],
    ),
    8: Experiment(
        "Fine-tuning",
        [
            Finetune(
                "ViT and RoBERTa",
                "vit-roberta",
                quick={"epochs": 2, "tune": "top", "layers": 1},
                published=0.684,
            )
        ],
    ),
    9: Experiment(
        "From scratch", [Finetune("CNN and BiGRU", "cnn-gru", quick=SMALLER, published=0.625)]
    ),
    10: Experiment(
        "Self-attention",
        [Finetune("self-attention", "self-attention", quick=SMALLER, published=0.6443)],
        against=9,
    ),
    11: Experiment(
        "Cross-attention",
        [Finetune("cross-attention", "cross-attention", quick=SMALLER, published=0.6208)],
        against=9,
    ),
}
STUDY = Study(
    name="eleven",
    title="The eleven experiments",
    source="Hateful Memes",
    experiments=EXPERIMENTS,
    settings={"class_weight": "balanced"},
)
