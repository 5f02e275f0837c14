"""Measure the AUC of a workspace's model on its test crops after H.264 compression, without retraining it."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from fakeradar.evaluation.formatting import format_test_rows
from fakeradar.evaluation.metrics import compute_metrics
from fakeradar.evaluation.scores import assign_verdicts
from fakeradar.faces.records import StreamItem
from fakeradar.models.card import ModelCard
from fakeradar.models.network import create_scorer
from fakeradar.models.storage import load_network
from fakeradar.studies.measure import degrade_stream
from fakeradar.video.degrade import DEGRADATIONS
from fakeradar.workspace.outputs import open_clip_store, read_extracted_videos
from fakeradar.workspace.paths import MODEL, Workspace


def evaluate_compression(directory: Path, datasets: list[str], video_limit: int, clip_limit: int) -> None:
    """Print a table for the stored crops and for each CRF, on the same videos and clips."""
    workspace = Workspace(directory.resolve())
    card, store = ModelCard.load(workspace / MODEL), open_clip_store(workspace)
    scorer = create_scorer(load_network(workspace / MODEL, card))
    videos = read_extracted_videos(workspace).query("split == 'test' and status == 'ok'").sort_values("sha256")
    videos = videos[videos.dataset.isin(datasets)].groupby(["dataset", "label"]).head(video_limit)

    def stream_video(sha256: str, crf: float | None) -> Iterator[StreamItem]:
        items = store.stream(sha256, clip_limit)
        return degrade_stream(items, DEGRADATIONS["H.264"], crf) if crf else items

    for crf in (None, *DEGRADATIONS["H.264"].levels):
        outputs = scorer.score_streams(stream_video(sha256, crf) for sha256 in videos.sha256)
        scored = assign_verdicts(videos, outputs, card.calibration, card.extract)
        metrics = {name: compute_metrics(rows, workspace.params.evaluate) for name, rows in scored.groupby("dataset")}
        mean_auc = pd.Series([result["auc"] for result in metrics.values()]).mean()
        print(f"{f'CRF {crf}' if crf else 'As stored'}: mean AUC {mean_auc:.3f}")
        print(pd.DataFrame(format_test_rows(metrics)).to_string(index=False), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="a workspace with a trained model")
    parser.add_argument("datasets", nargs="+", help="names of its data sets")
    parser.add_argument("--video-limit", type=int, default=100, help="videos of each class of each data set")
    parser.add_argument("--clip-limit", type=int, default=2, help="clips of each face")
    evaluate_compression(**vars(parser.parse_args()))
