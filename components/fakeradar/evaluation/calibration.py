"""Fit a model's calibration to validation videos: the score's scale, and the thresholds that divide the verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from fakeradar.evaluation.auc import FloatArray, compute_auc, count_errors
from fakeradar.evaluation.thresholds import (
    MIN_BOUNDED_SET_SIZE,
    compute_set_weights,
    compute_upper_bound,
    count_required_videos,
)
from fakeradar.evaluation.verdicts import assess_video, compute_face_logits
from fakeradar.faces.settings import ExtractSettings
from fakeradar.models.calibration import MAX_REAL_THRESHOLD, MIN_FAKE_THRESHOLD, Calibration
from fakeradar.models.card import ValidationMetrics
from fakeradar.models.quality import QUALITY_LIMITS, FaceQuality
from fakeradar.models.reference import DriftReference
from fakeradar.models.scoring import ScoredVideo

_TAIL_QUANTILE = 0.8
_MAX_REFERENCE_SIZE = 4000
# A model that was validated on poor faces accepts faces that are this much worse than the median.
_MEDIAN_QUALITY_FRACTION, _MEDIAN_QUANTIZER_MARGIN = 0.75, 3


class ValidationVideo(NamedTuple):
    scored: ScoredVideo
    is_fake: bool
    dataset: str = ""
    sha256: str = ""


@dataclass(frozen=True)
class LabeledLogits:
    """One entry for each video."""

    logits: FloatArray
    is_fake: NDArray[np.bool_]
    datasets: NDArray[np.str_]

    @classmethod
    def from_videos(cls, videos: Sequence[ValidationVideo], tail_scale: float = 0.0) -> Self:
        logits = [np.max(compute_face_logits(video.scored.faces, tail_scale)) for video in videos]
        return cls(np.array(logits), np.array([v.is_fake for v in videos], bool), np.array([v.dataset for v in videos]))

    def compute_log_loss(self, slope: float, offset: float, smoothing: float = 0.0) -> float:
        """Return the cross-entropy of slope * logits + offset, as the mean over classes of the mean over data sets."""
        margins = np.where(self.is_fake, 1, -1) * (slope * self.logits + offset)
        losses = np.logaddexp(0, -margins) + smoothing * margins
        classes = (self.is_fake, ~self.is_fake)
        return float(np.mean([np.average(losses[c], weights=compute_set_weights(self.datasets[c])) for c in classes]))

    def compute_mean_auc(self) -> float:
        """Return the mean AUC of the data sets that have both classes, or the pooled AUC if none has."""
        masks = [self.datasets == name for name in np.unique(self.datasets)]
        aucs = [compute_auc(self.logits[m], self.is_fake[m]) for m in masks if len({*self.is_fake[m]}) == 2]
        return float(np.mean(aucs)) if aucs else compute_auc(self.logits, self.is_fake)

    def fit_platt_scaling(self) -> tuple[float, float]:
        """Return the slope and offset that turn a logit into calibrated log odds."""
        # Platt's soft targets keep the slope finite where the classes separate. Both take the rarer class's, since
        # unequal ones would push the boundary towards that class.
        smoothing = 1 / (min(self.is_fake.sum(), (~self.is_fake).sum()) + 2)
        center, spread = float(self.logits.mean()), float(self.logits.std()) or 1.0
        standardized = replace(self, logits=(self.logits - center) / spread)
        # A positive slope: calibration must never turn a model that is wrong into one that looks right.
        bounds = [(1e-3, None), (None, None)]
        fit = minimize(lambda p: standardized.compute_log_loss(p[0], p[1], smoothing), [1, 0], bounds=bounds)
        slope = float(fit.x[0]) / spread
        return slope, float(fit.x[1]) - slope * center


def fit_calibration(
    videos: Sequence[ValidationVideo],
    compressed_copies: Sequence[ValidationVideo],
    false_positive_rate: float,
    miss_rate: float,
    min_set_size: int = MIN_BOUNDED_SET_SIZE,
) -> Calibration:
    """Fit to `videos`, with thresholds that also hold their rates on `compressed_copies`."""
    tail_scale = _estimate_tail_scale(videos)
    slope, offset = LabeledLogits.from_videos(videos, tail_scale).fit_platt_scaling()
    calibration = Calibration(slope, offset, tail_scale=tail_scale, quality_limits=_fit_quality_limits(videos))
    # Copies are not independent of their originals, so they are bounded as a sample of their own.
    return fit_thresholds(calibration, [videos, compressed_copies], false_positive_rate, miss_rate, min_set_size)


def fit_thresholds(
    calibration: Calibration,
    video_samples: Sequence[Sequence[ValidationVideo]],
    false_positive_rate: float | None,
    miss_rate: float | None,
    min_set_size: int = MIN_BOUNDED_SET_SIZE,
) -> Calibration:
    """Set each threshold whose rate is given, so that it holds on each of `video_samples`. Scores are unchanged."""
    samples = [LabeledLogits.from_videos(videos, calibration.tail_scale) for videos in video_samples if videos]
    caveats, low, high = dict(calibration.caveats), -np.inf, np.inf
    if false_positive_rate:
        high, caveats["threshold"] = _bound_class_logits(samples, "real", false_positive_rate, min_set_size)
    if miss_rate:
        low, caveats["real_threshold"] = _bound_class_logits(samples, "fake", miss_rate, min_set_size)
    low_score, high_score = calibration.score(_order_bounds(low, high)).tolist()
    if false_positive_rate:
        threshold = max(MIN_FAKE_THRESHOLD, high_score)
        calibration = replace(calibration, threshold=threshold, false_positive_rate=false_positive_rate)
    if miss_rate:
        calibration = replace(calibration, real_threshold=min(MAX_REAL_THRESHOLD, low_score), miss_rate=miss_rate)
    return replace(calibration, caveats={subject: text for subject, text in caveats.items() if text})


def _bound_class_logits(
    samples: Sequence[LabeledLogits], label: str, rate: float, min_set_size: int
) -> tuple[float, str]:
    """Return the logit that real videos exceed, or fakes fall below, at `rate`, and the bound's caveat or ""."""
    sign, threshold_name = (1, "fake") if label == "real" else (-1, "real")
    masks = [sample.is_fake == (label == "fake") for sample in samples]
    bounds = [
        compute_upper_bound(sign * s.logits[m], s.datasets[m], rate, min_set_size)
        for s, m in zip(samples, masks, strict=True)
    ]
    caveat = (
        f"The {threshold_name} threshold rests on {masks[0].sum()} {label} validation videos, and a rate of "
        f"{100 * rate:g}% needs {count_required_videos(rate)}. It assumes normally distributed logits, and leaves "
        "more videos uncertain."
    )
    return sign * max(bounds).value, "" if bounds[0].is_conformal else caveat


def _order_bounds(low: float, high: float) -> tuple[float, float]:
    """If `low` is above `high`, the classes separate, and no video says what a logit in the middle of the gap means."""
    return (high + (low - high) / 4, low - (low - high) / 4) if low > high else (low, high)


def create_reference(
    videos: Sequence[ValidationVideo], calibration: Calibration, groups: Mapping[str, str]
) -> DriftReference:
    """Return the drift reference of a sample of `videos`. `groups` maps a SHA-256 to the video's group key."""
    videos = videos[:: len(videos) // _MAX_REFERENCE_SIZE + 1]
    sample = LabeledLogits.from_videos(videos, calibration.tail_scale)
    return DriftReference(
        np.array([video.scored.compute_feature() for video in videos], np.float16),
        calibration.score(sample.logits),
        sample.is_fake,
        np.unique(sample.datasets, return_inverse=True)[1],
        np.unique([groups[video.sha256] for video in videos], return_inverse=True)[1],
    )


def compute_validation_metrics(
    videos: Sequence[ValidationVideo], calibration: Calibration, extract: ExtractSettings
) -> ValidationMetrics:
    labeled = LabeledLogits.from_videos(videos, calibration.tail_scale)
    verdicts = [assess_video(video.scored, calibration, extract).verdict for video in videos]
    return ValidationMetrics(auc=labeled.compute_mean_auc(), **count_errors(verdicts, labeled.is_fake))


def _estimate_tail_scale(videos: Sequence[ValidationVideo]) -> float:
    """Return the mean excess of the highest real clips' logits: the scale of an exponential fit to that tail."""
    logits = np.concatenate([video.scored.faces[0].clip_logits for video in videos if not video.is_fake])
    excess = logits - np.quantile(logits, _TAIL_QUANTILE)
    return float(excess[excess >= 0].mean())


def _fit_quality_limits(videos: Sequence[ValidationVideo]) -> FaceQuality:
    qualities = [astuple(video.scored.measure_quality(0)) for video in videos]
    weights = compute_set_weights(np.array([video.dataset for video in videos]))
    size, sharpness, quantizer = np.quantile(qualities, 0.5, axis=0, method="inverted_cdf", weights=weights).tolist()
    return FaceQuality(
        min(QUALITY_LIMITS.size, _MEDIAN_QUALITY_FRACTION * size),
        min(QUALITY_LIMITS.sharpness, _MEDIAN_QUALITY_FRACTION * sharpness),
        max(QUALITY_LIMITS.quantizer, quantizer + _MEDIAN_QUANTIZER_MARGIN),
    )
