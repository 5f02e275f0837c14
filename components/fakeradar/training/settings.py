import math
from typing import Literal

from pydantic import Field

from fakeradar.common.settings import Settings


class LossSettings(Settings):
    contrastive: float = Field(1.0, ge=0)
    """Weight of the outlier-driven contrastive loss, Eq. 10; 0 turns it off"""
    classification: float = Field(0.5, gt=0)
    """Weight of cross-entropy: λ in Eq. 12"""
    outlier_class: bool = True
    """Three classes as in Eq. 11; false is binary cross-entropy"""
    temperature: float = Field(0.1, gt=0)
    """τ in Eq. 10"""
    outliers_from: float = Field(0.4, ge=0, le=1)
    """Fraction of training after which outliers join"""
    alignment: float = Field(0.0, ge=0)
    """Weight of pulling normalised features of one class together"""
    uniformity: float = Field(0.0, ge=0)
    """Weight of spreading normalised features over the sphere"""


Augmentation = Literal["flip", "affine", "colour", "jpeg", "cutout", "degrade", "framing", "lighting"]
AUTOMATIC_PARENT = "auto"


class TrainSettings(Settings):
    seed: int = Field(0, ge=0)
    init_from: str | None = Field(None, coerce_numbers_to_str=True)
    """Start from a version, an alias, an exported directory or starter; auto is starter if its architecture matches"""
    epochs: int = Field(60, ge=1)
    """Each ends with validation, a refresh of the subclusters and a checkpoint"""
    steps_per_epoch: int | None = Field(None, ge=1)
    """null takes as many clips as the training set has"""
    max_steps: int | None = Field(None, ge=1)
    """With steps_per_epoch null, epochs are shortened to fit this many steps in all; null for no limit"""
    batch_size: int = Field(16, ge=2, multiple_of=2)
    """Clips a step in each process, half of them real; as many outliers are added"""
    optimizer: Literal["adam", "sgd"] = "adam"
    """adam or sgd"""
    schedule: Literal["cosine", "constant"] = "cosine"
    """cosine or constant"""
    warmup: float = Field(0.0, ge=0, le=1)
    """Fraction of training over which the learning rate rises"""
    learning_rate: float = Field(1e-4, gt=0)
    head_learning_rate: float | None = Field(None, gt=0)
    """For the head and tuned norms; null uses learning_rate"""
    weight_decay: float = Field(5e-4, ge=0)
    loss: LossSettings = LossSettings()
    augment: tuple[Augmentation, ...] = ("flip", "affine", "colour", "jpeg", "cutout")
    """Any of flip, affine, framing, colour, lighting, jpeg, cutout and degrade (H.264, blur, noise)"""
    paired: bool = False
    """Put each fake in a batch beside its source video, else a real video of its person or its data set"""
    self_blend: float = Field(0.0, ge=0, le=1)
    """Fraction of fakes that are made on the fly from real clips; all of them where the data has no fakes"""
    resynthesis: float = Field(0.0, ge=0, le=1)
    """Fraction of fakes that are made on the fly by repainting the whole face of a real clip, with no seam"""
    patch_share: float = Field(1.0, gt=0, le=1)
    """Fraction of a frame's patches, mostly the face's, that a step trains on. For plain vision transformers"""
    refresh: Literal["queues", "clips"] = "clips"
    """Each epoch, find subclusters in the sampled clips embedded again, or in the queues as they are"""
    false_positive_rate: float = Field(0.05, gt=0, lt=1)
    """Largest fraction of real videos that may be called fake. Sets the upper threshold"""
    miss_rate: float = Field(0.1, gt=0, lt=1)
    """Largest fraction of fakes that may be called real. Sets the lower threshold"""
    mixed_precision: bool = True
    """Train in bfloat16 where the hardware has it"""
    processes: int = Field(1, ge=1)
    """Train in this many processes through torchrun, one for each GPU"""

    @property
    def synthetic_fraction(self) -> float:
        return self.self_blend + self.resynthesis

    def count_epoch_steps(self, clip_count: int) -> int:
        """Return the steps of one epoch over a training split of `clip_count` clips."""
        one_pass = math.ceil(clip_count / self.batch_size / self.processes)
        return self.steps_per_epoch or min(one_pass, max(1, (self.max_steps or self.epochs * one_pass) // self.epochs))
