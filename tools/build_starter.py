"""Write the packaged starter model: a trained model's adapters and head, calibrated on other data sets."""

import argparse
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import pandas as pd
from safetensors.torch import save

from fakeradar.common.progress import track_progress
from fakeradar.evaluation.calibration import ValidationVideo, compute_validation_metrics, fit_calibration
from fakeradar.faces.records import transform_stream
from fakeradar.inference.predictor import Predictor
from fakeradar.inference.starter import PACKAGED_DIRECTORY, STARTER
from fakeradar.models.card import WEIGHTS_FILE
from fakeradar.monitoring.labeled_videos import list_labeled_videos
from fakeradar.training.settings import TrainSettings
from fakeradar.video.degrade import compress_clip
from fakeradar.video.types import Pixels

LIMITS = (
    "This is the starter model. It learned only from official portraits of members of the US Congress, mostly older "
    "white men in studio light, and from synthetic forgeries of them, so expect more errors on other people.",
    "It has seen no real deepfake, leaves most videos uncertain, and often misses wholly generated faces. "
    "Train on your own videos before you rely on it.",
)
MAX_VIDEOS_PER_CLASS = 100
COMPRESSED_CRF = 36


def list_validation_videos(datasets: list[str]) -> pd.DataFrame:
    videos = list_labeled_videos([f"{dataset}::split=val" for dataset in datasets], None)
    return videos.sample(frac=1, random_state=0).groupby(["dataset", "label"]).head(MAX_VIDEOS_PER_CLASS)


def score_videos(
    predictor: Predictor, videos: pd.DataFrame, transform: Callable[[Pixels], Pixels] = lambda clip: clip
) -> list[ValidationVideo]:
    streams = track_progress(predictor.pool.stream_many(videos.file), "Scoring", len(videos))
    scored = predictor.scorer.score_streams(transform_stream(items, transform) for items in streams)
    results = map(ValidationVideo, scored, videos.label == "fake", videos.dataset, strict=True)
    return [video for video in results if video.scored.faces]


def build_starter(model: Path, datasets: list[str]) -> None:
    with closing(Predictor(model, STARTER, exact=True)) as predictor:
        state = predictor.network.state_dict()
        weights = {name: tensor.half() for name, tensor in state.items() if "adapter" in name or "head" in name}
        videos = list_validation_videos(datasets)
        originals = score_videos(predictor, videos)
        copies = score_videos(predictor, videos, partial(compress_clip, crf=COMPRESSED_CRF))
    settings = TrainSettings()
    # Small data sets are bounded too, since the starter only ever scores footage unlike its validation sets.
    calibration = fit_calibration(originals, copies, settings.false_positive_rate, settings.miss_rate, min_set_size=1)
    validation = compute_validation_metrics(originals, calibration, predictor.card.extract)
    changes = {"name": STARTER, "calibration": calibration, "validation": validation, "limits": LIMITS}
    predictor.card.model_copy(update=changes | {"fast": None, "parent": ""}).save(PACKAGED_DIRECTORY)
    (PACKAGED_DIRECTORY / WEIGHTS_FILE).write_bytes(save(weights))
    print(validation.describe(), calibration.describe_thresholds())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the model/ directory of a workspace with the starter preset")
    parser.add_argument("datasets", nargs="+", help="data sets whose validation splits set the thresholds")
    build_starter(**vars(parser.parse_args()))
