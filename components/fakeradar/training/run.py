"""Train and calibrate one network, for both the pipeline and the studies."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fakeradar.evaluation.calibration import ValidationVideo, compute_validation_metrics, fit_calibration
from fakeradar.models.calibration import Calibration
from fakeradar.models.card import ValidationMetrics
from fakeradar.models.network import Network, create_scorer, select_device
from fakeradar.models.scoring import FaceScorer
from fakeradar.models.settings import ModelSettings
from fakeradar.probing.outliers import Gaussians
from fakeradar.probing.queues import FeatureQueues
from fakeradar.probing.settings import OutlierSettings, SubclusterSettings
from fakeradar.training.data import TrainingData
from fakeradar.training.settings import TrainSettings
from fakeradar.training.subcluster_tracker import SubclusterTracker
from fakeradar.training.trainer import History, Trainer, create_network
from fakeradar.training.validation import score_validation_videos

_COMPRESSED_COPY_LIMIT = 100
_SYNTHETIC_CAVEAT = "The model was validated on synthetic fakes only, so its miss rate on real forgeries is unknown."


class ProbingState(NamedTuple):
    """The frozen features' subclusters, which training starts from."""

    queues: FeatureQueues
    gaussians: Gaussians
    subcluster: SubclusterSettings
    outliers: OutlierSettings


class TrainingResult(NamedTuple):
    network: Network
    calibration: Calibration
    validation: ValidationMetrics
    history: History
    validation_videos: list[ValidationVideo]


def train_model(
    data: TrainingData,
    model: ModelSettings,
    settings: TrainSettings,
    probing: ProbingState | None,
    checkpoint: Path,
    on_epoch: Callable[[History], None] = lambda history: None,
    prepare: Callable[[Network], Network] = lambda network: network,
    create_exact_scorer: Callable[[Network], FaceScorer] = create_scorer,
) -> TrainingResult:
    device, tracker = select_device(), None
    if probing:
        probing_settings = (probing.subcluster, probing.outliers)
        tracker = SubclusterTracker(probing.queues, probing.gaussians, probing_settings, data, device)
    trainer = Trainer(prepare(create_network(model, settings, device)), data, settings, tracker)
    trainer.fit(checkpoint, on_epoch)
    calibration, videos = calibrate_network(create_exact_scorer(trainer.network), data, settings)
    validation = compute_validation_metrics(videos, calibration, data.extract)
    return TrainingResult(trainer.network, calibration, validation, trainer.history, videos)


def calibrate_network(
    scorer: FaceScorer, data: TrainingData, settings: TrainSettings
) -> tuple[Calibration, list[ValidationVideo]]:
    """Fit the calibration to the validation split, and return it with the scored videos."""
    videos, copies = score_validation_videos(scorer, data, settings), []
    if "degrade" in settings.augment and data.compress:
        copies = score_validation_videos(scorer, data, settings, _COMPRESSED_COPY_LIMIT, data.compress)
    calibration = fit_calibration(videos, copies, settings.false_positive_rate, settings.miss_rate)
    if not data.has_validation_fakes:
        caveat = f"{calibration.caveats.get('real_threshold', '')} {_SYNTHETIC_CAVEAT}".lstrip()
        calibration = replace(calibration, caveats=calibration.caveats | {"real_threshold": caveat})
    return calibration, videos
