"""Compare sources of outliers by the AUC of a head on a data set left out of its training.

The features are the starter's, which has seen no real forgery. Only the head trains, so Eq. 10 has no part.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from scipy.special import chdtri
from torch import Tensor

from fakeradar.common.progress import track_progress
from fakeradar.evaluation.auc import compute_auc
from fakeradar.inference.starter import locate_starter
from fakeradar.models.card import ModelCard
from fakeradar.models.network import create_scorer
from fakeradar.models.scoring import compute_forgery_logit
from fakeradar.models.storage import load_network
from fakeradar.probing.queues import FeatureQueues, SubclusterSnapshot
from fakeradar.probing.settings import OutlierSettings, SubclusterSettings
from fakeradar.training.losses import compute_classification_loss
from fakeradar.workspace.outputs import open_clip_store, read_extracted_videos
from fakeradar.workspace.paths import Workspace

VIDEO_LIMIT, SEED_COUNT, STEP_COUNT, BATCH_SIZE = 40, 3, 300, 16


def embed_videos(workspace: Workspace) -> tuple[pd.DataFrame, Tensor]:
    """Return up to VIDEO_LIMIT train and validation videos of each class of each set, and one clip's features."""
    videos = read_extracted_videos(workspace).query("split in ('train', 'val') and status == 'ok'")
    videos = videos.sort_values("sha256").groupby(["dataset", "label"]).head(VIDEO_LIMIT)
    directory, store = locate_starter(), open_clip_store(workspace)
    scorer = create_scorer(load_network(directory, ModelCard.load(directory)))
    scored = scorer.score_streams(store.stream(sha256, 1) for sha256 in videos.sha256)
    features = [video.compute_feature() for video in track_progress(scored, "Embedding", len(videos))]
    return videos, torch.from_numpy(np.stack(features))


def create_samplers(features: Tensor, classes: Tensor, seed: int) -> dict[str, Callable[[], Tensor]]:
    subclusters, outliers = SubclusterSettings(seed=seed), OutlierSettings()
    queues = FeatureQueues.from_features(features, classes, subclusters)
    gaussians, is_fake = queues.fit_gaussians(outliers), queues.get_subclusters()[:, 0] > 0
    snapshot = SubclusterSnapshot(queues, gaussians, outliers, features.device)

    def sample_reduced_tails() -> Tensor:
        indices, dimensions = torch.randint(len(is_fake), (BATCH_SIZE,)), subclusters.dimensions
        offsets = F.normalize(torch.randn(BATCH_SIZE, dimensions, 1)) * chdtri(dimensions, outliers.tail) ** 0.5
        return gaussians.means[indices] + (gaussians.factors[indices, :, :dimensions] @ offsets)[..., 0]

    def sample_between_classes() -> Tensor:
        real, fake = (sample_rows(gaussians.means[mask], BATCH_SIZE) for mask in (~is_fake, is_fake))
        return real.lerp(fake, torch.empty(BATCH_SIZE, 1).uniform_(0.4, 0.6))

    return {
        "none": lambda: features[:0],
        "tails": lambda: snapshot.sample_outliers(BATCH_SIZE, torch.default_generator),
        "reduced tails": sample_reduced_tails,
        "between classes": sample_between_classes,
    }


def sample_rows(rows: Tensor, count: int) -> Tensor:
    return rows[torch.randint(len(rows), (count,))]


def train_head(features: Tensor, classes: Tensor, sample_outliers: Callable[[], Tensor]) -> torch.nn.Linear:
    head = torch.nn.Linear(features.shape[1], 3 if len(sample_outliers()) else 2)
    torch.nn.init.zeros_(head.weight)
    optimizer = torch.optim.Adam(head.parameters(), 1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEP_COUNT)
    targets = torch.arange(2).repeat_interleave(BATCH_SIZE // 2)
    for _ in range(STEP_COUNT):
        batch = torch.cat([sample_rows(features[classes == label], BATCH_SIZE // 2) for label in (0, 1)])
        optimizer.zero_grad()
        compute_classification_loss(head, batch, targets, sample_outliers()).backward()
        optimizer.step()
        schedule.step()
    return head.requires_grad_(False)


def compare_outlier_sources(directory: Path) -> None:
    videos, features = embed_videos(Workspace(directory.resolve()))
    classes, rows = torch.tensor((videos.label == "fake").to_numpy()).long(), []
    for dataset in track_progress(videos.dataset.unique(), "Training heads"):
        is_left_out = torch.tensor((videos.dataset == dataset).to_numpy())
        training = features[~is_left_out], classes[~is_left_out]
        for seed in range(SEED_COUNT):
            for source, sample_outliers in create_samplers(*training, seed).items():
                torch.manual_seed(seed)
                logits = train_head(*training, sample_outliers)(features[is_left_out]).double().numpy()
                auc = compute_auc(compute_forgery_logit(logits), classes[is_left_out].bool().numpy())
                rows.append({"outliers": source, "left out": dataset, "auc": auc})
    print(videos.groupby(["dataset", "label"]).size().unstack())
    table = pd.DataFrame(rows).pivot_table("auc", "outliers", "left out", margins=True, margins_name="mean")
    print(table[:-1].round(3).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="a workspace with extracted clips of several data sets")
    compare_outlier_sources(**vars(parser.parse_args()))
