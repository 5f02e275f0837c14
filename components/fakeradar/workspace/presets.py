"""Each preset, as its changes to the defaults. The defaults are the paper's."""

from typing import Any

from fakeradar.models.settings import ModelSettings
from fakeradar.training.settings import AUTOMATIC_PARENT, TrainSettings

_BUDGET_KEYS = {
    *("seed", "epochs", "steps_per_epoch", "max_steps", "batch_size", "patch_share"),
    *("false_positive_rate", "miss_rate", "mixed_precision", "processes", "init_from"),
}

_PAPER: dict[str, Any] = {"extract.detector": "retinaface-resnet50"}

# How the paper trains, apart from how much: what the `recipes` study holds a workspace's own recipe against.
PAPER_RECIPE: dict[str, Any] = {
    **{
        f"model.{key}": value
        for key, value in ModelSettings().model_dump(exclude={"backbone", "pretrained", "frames"}).items()
    },
    **{f"train.{key}": value for key, value in TrainSettings().model_dump(mode="json", exclude=_BUDGET_KEYS).items()},
    "subcluster": {},
    "outliers": {},
}

# Outlier probing at weights that suit short training runs.
PROBING: dict[str, Any] = {"train.loss.contrastive": 0.05, "train.loss.outlier_class": True}

# docs/results.md gives the reasons.
_RECIPE: dict[str, Any] = {
    "extract.interval": 2.0,
    "extract.clips": 8,
    "extract.frames": 1,
    "model.frames": 1,
    "train.paired": True,
    "train.self_blend": 0.15,
    "train.resynthesis": 0.05,
    # Without degradations the model takes any smoothing for a forgery, and re-encoding turns real videos fake.
    "train.augment": ["flip", "framing", "lighting", "degrade"],
    "train.warmup": 0.1,
    "train.head_learning_rate": 1e-3,
    "train.loss.contrastive": 0.0,
    "train.loss.classification": 1.0,
    "train.loss.outlier_class": False,
    "train.refresh": "queues",
    "gate.min_decided": 0.25,
}

_BEST: dict[str, Any] = _RECIPE | {
    "model.backbone": "clip-vit-l14",
    "train.epochs": 12,
    "train.max_steps": 4800,
    "train.learning_rate": 2e-4,
}

_SHORT_RECIPE: dict[str, Any] = _RECIPE | {
    "train.epochs": 5,
    "train.max_steps": 1000,
    "train.batch_size": 8,
    "train.learning_rate": 4e-4,
    # Small sets have a handful of real validation videos, where one error is already a large fraction.
    "gate.max_false_positive_rate": 0.25,
}

_STARTER_ADAPTER_WIDTH = 96

_CPU: dict[str, Any] = _SHORT_RECIPE | {
    "model.adapter_width": _STARTER_ADAPTER_WIDTH,
    "train.init_from": AUTOMATIC_PARENT,
    # Adam's L2 penalty drives adapter units to zero wherever their gradients are small.
    "train.weight_decay": 0.0,
}

# For real videos alone. The adapters are small enough to ship in the package.
_STARTER: dict[str, Any] = _SHORT_RECIPE | {
    "data.test_share": 0.0,
    "extract.clips": 4,
    "model.adapter_width": _STARTER_ADAPTER_WIDTH,
    "train.self_blend": 0.9,
    "train.resynthesis": 0.1,
    "train.epochs": 1,
    "train.steps_per_epoch": 600,
    "train.warmup": 0.05,
    "train.learning_rate": 6e-4,
}

_DEMO: dict[str, Any] = (
    _SHORT_RECIPE
    | PROBING
    | {
        "data.train": ["demo=demo://known"],
        "data.test": ["demo-unseen=demo://unseen"],
        "extract.detector": "cascade",
        "extract.clips": 1,
        "extract.frames": 4,
        "validate.allow": [{"check": "identity", "dataset": "demo"}],
        "model.frames": 2,
        "model.tuned_blocks": 4,
        "train.self_blend": 0.0,
        "train.resynthesis": 0.0,
        "train.augment": ["flip"],
        "train.epochs": 2,
        "train.steps_per_epoch": 12,
        "train.batch_size": 6,
        "train.learning_rate": 3e-4,
        "train.head_learning_rate": 3e-3,
        # The rates that four real validation videos can hold.
        "train.false_positive_rate": 0.2,
        "train.miss_rate": 0.2,
        "registry.fast_model": False,
    }
)

PRESETS = {"demo": _DEMO, "cpu": _CPU, "paper": _PAPER, "best": _BEST, "starter": _STARTER}
