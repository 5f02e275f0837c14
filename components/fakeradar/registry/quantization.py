"""Add reduced-precision scoring to a model directory, if its scores agree with the exact model's."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fakeradar.common.files import remove_path
from fakeradar.common.progress import log_message, track_progress
from fakeradar.evaluation.calibration import ValidationVideo, compute_validation_metrics
from fakeradar.models.card import QUANTIZED_DIRECTORY, ModelCard, QuantizationCheck, ValidationMetrics
from fakeradar.models.int8 import create_int8_scorer, get_int8_unsupported_reason, get_max_weight_bits
from fakeradar.models.network import Network, create_scorer, select_device, supports_bfloat16
from fakeradar.models.quantize import write_quantized_model
from fakeradar.models.scoring import FaceScorer, ScoredVideo, select_middle_frames
from fakeradar.models.settings import find_backbone
from fakeradar.models.storage import load_network
from fakeradar.workspace.feature_cache import create_cached_scorer
from fakeradar.workspace.outputs import open_clip_store, read_extracted_videos
from fakeradar.workspace.paths import Workspace

TOLERANCE, MIN_AGREEMENT, MIN_CLIP_COUNT = 0.05, 0.99, 100
_CALIBRATION_FRAMES, _CHECKED_CLIPS = 128, 200


def add_fast_scoring(directory: Path, workspace: Workspace) -> None:
    """Check an int8 model, and bfloat16 if the device supports it and int8 would not be used on it."""
    card, device = ModelCard.load(directory), select_device()
    checker = _AgreementChecker(directory, card, workspace)
    card.fast = checker.check_int8()
    if not card.fast.passed:
        remove_path(directory / QUANTIZED_DIRECTORY)
    log_message(card.fast.summary)
    if checker.has_enough_clips and supports_bfloat16(device) and not (card.fast.passed and device.type == "cpu"):
        card.bfloat16 = checker.check_bfloat16()
        log_message(card.bfloat16.summary)
    card.save(directory)


def check_score_agreement(differences: NDArray[np.float64], name: str) -> QuantizationCheck:
    """Decide on the model `name` from `differences`, the absolute score difference of each held-out clip."""
    agreement, max_difference = float((differences <= TOLERANCE).mean()), float(np.nan_to_num(differences, nan=1).max())
    passed = agreement >= MIN_AGREEMENT and len(differences) >= MIN_CLIP_COUNT
    summary = (
        f"The {name} model {'is' if passed else 'is not'} used: {agreement:.1%} of {len(differences)} held-out "
        f"clips score within {TOLERANCE} of the exact model, and {MIN_AGREEMENT:.0%} are required. "
        f"The largest difference is {max_difference:.3f}."
    )
    return QuantizationCheck(passed=passed, summary=summary)


def sample_calibration_videos(videos: pd.DataFrame, count: int) -> pd.Series:
    """Return the hashes of `count` training videos, taken in turn from each class of each data set.

    Activations beyond the sample's range are clipped, so the largest data set must not fill it.
    """
    training = videos[videos.split == "train"]
    turns = training.groupby(["dataset", "label"]).cumcount()
    return training.sha256.iloc[turns.argsort(kind="stable")[:count]]


class _AgreementChecker:
    def __init__(self, directory: Path, card: ModelCard, workspace: Workspace) -> None:
        self._directory, self._card, self._workspace = directory, card, workspace
        videos = read_extracted_videos(workspace).query("status == 'ok'").drop_duplicates("sha256")
        self._videos = videos = videos.sample(frac=1, random_state=0)
        self._store = store = open_clip_store(workspace)
        # The check uses no labels, so test videos may supplement a small validation split.
        held_out = pd.concat(videos.sha256[videos.split == split] for split in ("val", "gate", "test"))
        clip_counts = np.array([sum(map(len, store.read_record(sha256).faces)) for sha256 in held_out])
        self._checked_hashes = held_out[clip_counts.cumsum() - clip_counts < _CHECKED_CLIPS]
        self.has_enough_clips = clip_counts.sum() >= MIN_CLIP_COUNT

    def check_bfloat16(self) -> QuantizationCheck:
        scorer = create_scorer(self._network, approximate=True)
        return self._check_agreement(self._score_checked_videos(scorer, "bfloat16"), "bfloat16")

    def check_int8(self) -> QuantizationCheck:
        reason = get_int8_unsupported_reason()
        if not find_backbone(self._card.model.backbone).shape:
            reason = "the backbone is not a plain ViT"
        elif not reason and not self.has_enough_clips:
            reason = f"its check needs {MIN_CLIP_COUNT} held-out clips"
        if reason:
            return QuantizationCheck(passed=False, summary=f"There is no quantized model: {reason}.")
        frames, directory = self._card.model.frames, self._directory / QUANTIZED_DIRECTORY
        training = sample_calibration_videos(self._videos, max(16, _CALIBRATION_FRAMES // frames))
        clips = [select_middle_frames(self._store.read_clip(sha256, 0, 0)[None], frames)[0] for sha256 in training]
        write_quantized_model(directory, self._network, clips)
        checked = self._score_checked_videos(scorer := create_int8_scorer(directory, frames), "quantized")
        check = self._check_agreement(checked, "quantized")
        validation = self._measure_validation(scorer, checked) if check.passed else None
        return check.model_copy(update={"validation": validation, "weight_bits": get_max_weight_bits()})

    @cached_property
    def _network(self) -> Network:
        return load_network(self._directory, self._card)

    @cached_property
    def _exact_scores(self) -> NDArray[np.float64]:
        scorer = create_cached_scorer(self._workspace, self._network)
        return self._compute_clip_scores(self._score_checked_videos(scorer, "exact"))

    def _check_agreement(self, checked: list[ScoredVideo], name: str) -> QuantizationCheck:
        return check_score_agreement(np.abs(self._compute_clip_scores(checked) - self._exact_scores), name)

    def _compute_clip_scores(self, videos: list[ScoredVideo]) -> NDArray[np.float64]:
        return self._card.calibration.score(np.concatenate([face.clip_logits for v in videos for face in v.faces]))

    def _score_checked_videos(self, scorer: FaceScorer, name: str) -> list[ScoredVideo]:
        return self._score_videos(scorer, self._checked_hashes, f"Checking the {name} model")

    def _measure_validation(self, scorer: FaceScorer, checked: list[ScoredVideo]) -> ValidationMetrics | None:
        """Reuse `checked`, which starts with the same validation videos in the same order."""
        rows = self._videos[self._videos.split == "val"]
        if rows.label.nunique() < 2:
            return None
        remaining = self._score_videos(scorer, rows.sha256.iloc[len(checked) :], "Validating the quantized model")
        scored = checked[: len(rows)] + remaining
        if not all(np.isfinite(face.logit) for video in scored for face in video.faces):
            return None
        videos = list(map(ValidationVideo, scored, rows.label == "fake", rows.dataset, strict=True))
        return compute_validation_metrics(videos, self._card.calibration, self._card.extract)

    def _score_videos(self, scorer: FaceScorer, hashes: pd.Series, description: str) -> list[ScoredVideo]:
        return list(track_progress(scorer.score_streams(map(self._store.stream, hashes)), description, len(hashes)))
