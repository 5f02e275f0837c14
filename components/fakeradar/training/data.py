"""The training videos, and class-balanced batches sampled from them."""

import io
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from fakeradar.faces.settings import ExtractSettings
from fakeradar.faces.store import ClipStore
from fakeradar.training.settings import TrainSettings
from fakeradar.training.synthesis import synthesize_fake
from fakeradar.video.types import Pixels

REAL_CATEGORY, SELF_BLENDED = "real", "self-blended"
# A data set's part of each batch grows as this power of its size: 81 times the videos get 3 times the clips.
_SIZE_EXPONENT = 0.25
SUBJECT = 0
"""The face most in view. Training takes one face of a video: this one, unless another is the forged one."""

Degrade = Callable[[Pixels, np.random.Generator], Pixels]


@dataclass(frozen=True)
class LabeledVideo:
    sha256: str
    category: str
    """real, or the method that forged it."""
    clip_starts: tuple[int, ...]
    dataset: str = ""
    weight: float = 1.0
    pair_keys: tuple[str, ...] = ()
    """Source, identity, then data set. A fake is paired on the first key that a real video also has."""
    face: int = SUBJECT
    clip_indices: tuple[int, ...] = ()
    """The stored clip of `face` for each of `clip_starts`. Empty means all of its clips."""

    @property
    def is_fake(self) -> bool:
        return self.category != REAL_CATEGORY


@dataclass(frozen=True)
class TrainingData:
    store: ClipStore
    train: Sequence[LabeledVideo]
    validation: Sequence[LabeledVideo]
    degrade: Degrade | None = None
    """Passed in, so that this package needs no video codec."""
    compress: Callable[[Pixels], Pixels] | None = None
    """Makes the compressed copies of validation clips that the thresholds must also hold on."""
    extract: ExtractSettings = field(default_factory=ExtractSettings)

    @property
    def has_validation_fakes(self) -> bool:
        return any(video.is_fake for video in self.validation)

    @cached_property
    def categories(self) -> list[str]:
        """Real first. Synthetic fakes, if any, take the next index."""
        return [REAL_CATEGORY, *sorted({video.category for video in self.train if video.is_fake})]

    def read_clip(self, video: LabeledVideo, index: int) -> Pixels:
        """Return the clip that starts at `video.clip_starts[index]`."""
        return self.store.read_clip(
            video.sha256, video.face, video.clip_indices[index] if video.clip_indices else index
        )


class Batch(NamedTuple):
    """Real clips, then as many fakes."""

    pixels: Tensor
    """[clips, frames, 224, 224, RGB]"""
    categories: Tensor


class ClipSample(NamedTuple):
    """A clip index, frame offset and augmentation seed, shared by a pair so that only the forgery differs."""

    clip: int
    offset: float
    seed: int

    @classmethod
    def sample(cls, video: LabeledVideo, rng: np.random.Generator) -> ClipSample:
        return cls(int(rng.integers(len(video.clip_starts))), rng.random(), int(rng.integers(2**62)))


class BatchDataset(Dataset[Batch]):
    """Batch n depends only on the seed, the rank and n, so a resumed run samples the same batches."""

    def __init__(self, data: TrainingData, settings: TrainSettings, frames: int, rank: int = 0) -> None:
        self._data, self._settings, self._frames, self._rank = data, settings, frames, rank
        self._reals = WeightedVideoSampler([video for video in data.train if not video.is_fake])
        self._fakes = WeightedVideoSampler([video for video in data.train if video.is_fake])
        self._partners = defaultdict(list)
        for video in self._reals.videos:
            for key in video.pair_keys:
                self._partners[key].append(video)

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self._settings.seed, self._rank, step])
        half = self._settings.batch_size // 2
        reals, fakes, categories = [], [], []
        for _ in range(half):
            is_synthetic = not self._fakes.videos or rng.random() < self._settings.synthetic_fraction
            fake = (self._reals if is_synthetic else self._fakes).sample(rng)
            clip_sample = ClipSample.sample(fake, rng)
            fakes.append(self._load_clip(fake, clip_sample, is_synthetic))
            categories.append(
                len(self._data.categories) if is_synthetic else self._data.categories.index(fake.category)
            )
            partners = [fake] if is_synthetic else next(filter(None, map(self._partners.get, fake.pair_keys)), [])
            if self._settings.paired and partners:
                real = partners[rng.integers(len(partners))]
                nearest = np.abs(np.array(real.clip_starts) - fake.clip_starts[clip_sample.clip]).argmin()
                reals.append(self._load_clip(real, clip_sample._replace(clip=int(nearest))))
            else:
                real = self._reals.sample(rng)
                reals.append(self._load_clip(real, ClipSample.sample(real, rng)))
        return Batch(torch.from_numpy(np.stack(reals + fakes)), torch.tensor([0] * half + categories))

    def _load_clip(self, video: LabeledVideo, clip_sample: ClipSample, is_synthetic: bool = False) -> Pixels:
        """Load `clip_sample`, forge it if `is_synthetic` is set, and apply the augmentations that need a codec."""
        stored, rng = self._data.read_clip(video, clip_sample.clip), np.random.default_rng(clip_sample.seed)
        start = int(clip_sample.offset * (len(stored) - self._frames + 1))
        pixels = stored[start : start + self._frames]
        if is_synthetic:  # before any compression, as a real forgery is
            pixels = synthesize_fake(pixels, self._settings, clip_sample.seed)
        if "degrade" in self._settings.augment and self._data.degrade:
            pixels = self._data.degrade(pixels, rng)
        if "jpeg" in self._settings.augment and rng.random() < 0.5:
            quality = int(rng.integers(40, 101))
            pixels = np.stack([_apply_jpeg(frame, quality) for frame in pixels])
        return pixels


class WeightedVideoSampler:
    """Samples each data set in proportion to its weight times a power of its size."""

    def __init__(self, videos: list[LabeledVideo]) -> None:
        self.videos = videos
        _, sets, sizes = np.unique([video.dataset for video in videos], return_inverse=True, return_counts=True)
        self._cumulative = np.cumsum([video.weight for video in videos] * sizes[sets] ** (_SIZE_EXPONENT - 1))

    def sample(self, rng: np.random.Generator) -> LabeledVideo:
        return self.videos[int(self._cumulative.searchsorted(rng.random() * self._cumulative[-1]))]


def _apply_jpeg(frame: Pixels, quality: int) -> Pixels:
    encoded = io.BytesIO()
    Image.fromarray(frame).save(encoded, "JPEG", quality=quality)
    return np.asarray(Image.open(encoded))
