from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fakeradar.common.errors import FakeRadarError
from fakeradar.common.files import read_json
from fakeradar.models.card import ModelCard
from fakeradar.models.network import Network
from fakeradar.models.settings import ModelSettings
from fakeradar.models.storage import load_network
from fakeradar.models.vit import sample_patch_indices
from fakeradar.probing.queues import FeatureQueues
from fakeradar.rendering.tables import read_table
from fakeradar.training.augment import augment_clips, create_uniform_sampler
from fakeradar.training.data import BatchDataset
from fakeradar.training.features import embed_frozen
from fakeradar.training.run import ProbingState, train_model
from fakeradar.training.self_blend import self_blend_clips
from fakeradar.training.settings import Augmentation
from fakeradar.training.trainer import create_network
from fakeradar.workspace.outputs import open_clip_store
from fakeradar.workspace.presets import PROBING
from fakeradar.workspace.training_inputs import build_training_data
from tests.support import make_dataset, make_workspace, run_stages


@pytest.fixture(scope="module")
def data(trained):
    return build_training_data(
        read_table(trained / "data/training.csv"), open_clip_store(trained), trained.params.extract
    )


def run_training(trained, data, checkpoint, changes=None, on_epoch=lambda history: None):
    params = trained.params.apply_overrides(changes or {})
    queues = FeatureQueues.from_features(*embed_frozen(params.model, data), params.subcluster)
    probing = ProbingState(queues, queues.fit_gaussians(params.outliers), params.subcluster, params.outliers)
    return train_model(data, params.model, params.train, probing, checkpoint, on_epoch)


@pytest.mark.parametrize("tune", ["adapters", "adapters+norms", "norms"])
def test_every_trainable_tensor_learns_within_two_steps_and_no_other(trained, data, tmp_path, tune):
    changes = {"model.tune": tune, "train.epochs": 1, "train.steps_per_epoch": 2, "train.weight_decay": 0}
    params = trained.params.apply_overrides(changes)
    before = create_network(params.model, params.train, torch.device("cpu"))
    after = run_training(trained, data, tmp_path / "checkpoint", changes).network.state_dict()
    assert {name for name, tensor in before.state_dict().items() if not tensor.equal(after[name])} == set(
        before.get_trainable_parameters()
    )


def test_frame_order_matters_once_trained(trained):
    clip = torch.rand(1, 2, 3, 224, 224, generator=torch.manual_seed(0)) * torch.tensor([1, 0.3]).view(2, 1, 1, 1)
    untrained = create_network(trained.params.model, trained.params.train, torch.device("cpu"))
    network = load_network(trained / "model", ModelCard.load(trained / "model"))
    torch.testing.assert_close(untrained(clip), untrained(clip.flip(1)))
    assert (network(clip) - network(clip.flip(1))).abs().max() > 1e-3


def test_the_same_seed_gives_the_same_model_and_metrics_in_another_workspace(trained, dataset, tmp_path):
    same, other = (make_workspace(tmp_path / str(seed), dataset, PROBING | {"train.seed": seed}) for seed in (0, 1))
    for workspace in (same, other):
        run_stages(workspace)
    for output in ("reports/metrics.json", "reports/scores.csv", "model/weights.safetensors"):
        assert (same / output).read_bytes() == (trained / output).read_bytes()
        assert (other / output).read_bytes() != (trained / output).read_bytes()


@pytest.mark.parametrize(
    "changes",
    [
        {"train.refresh": "clips", "train.augment": ["flip", "affine", "colour", "jpeg", "cutout", "degrade"]},
        {"train.patch_share": 0.5, "model.tuned_blocks": 1, "train.resynthesis": 0.5},
        {"train.self_blend": 0.5, "model.normalize": True, "train.loss.uniformity": 0.5, "train.optimizer": "sgd"},
    ],
)
def test_a_resumed_training_matches_an_uninterrupted_one(trained, data, tmp_path, changes):
    def interrupt(history):
        raise KeyboardInterrupt

    changes |= {"train.epochs": 3, "train.steps_per_epoch": 4}
    uninterrupted = run_training(trained, data, tmp_path / "unbroken", changes)
    with pytest.raises(KeyboardInterrupt):
        run_training(trained, data, tmp_path / "broken", changes, interrupt)
    epochs = []
    resumed = run_training(trained, data, tmp_path / "broken", changes, lambda history: epochs.append(len(history)))
    assert epochs == [2, 3]
    assert (resumed.history, resumed.calibration) == (uninterrupted.history, uninterrupted.calibration)
    torch.testing.assert_close(resumed.network.state_dict(), uninterrupted.network.state_dict(), atol=0, rtol=0)


def test_divergence_is_an_error_and_not_a_model(trained, data, tmp_path):
    with pytest.raises(FakeRadarError, match="diverged"):
        run_training(trained, data, tmp_path / "checkpoint", {"train.learning_rate": 1e30, "train.optimizer": "sgd"})


def test_batches_are_balanced_and_pair_a_fake_with_its_person(trained, data):
    batch = BatchDataset(data, trained.params.train, 2)[0]
    assert (batch.categories > 0).tolist() == [False] * 4 + [True] * 4
    green = batch.pixels[..., 1].float()  # neither method touches it
    assert (green[:4] - green[4:]).abs().mean() < 2.5 < (green[:4] - green[4:].roll(1, 0)).abs().mean()


def test_a_fake_with_no_source_or_person_is_paired_within_its_data_set(trained, data, monkeypatch):
    videos = read_table(trained / "data/training.csv").assign(source="", source_sha256="")
    videos = videos.assign(dataset=np.where(videos.identity.astype(int) % 2, "odd", "even"), identity="")
    batches = BatchDataset(build_training_data(videos, data.store, data.extract), trained.params.train, 1)
    monkeypatch.setattr(batches, "_load_clip", lambda video, *_: np.array(video.dataset == "odd"))
    is_odd = np.array([batches[step].pixels.numpy() for step in range(10)])
    assert 0 < is_odd.mean() < 1
    assert (is_odd[:, :4] == is_odd[:, 4:]).all()


@pytest.mark.parametrize(("weight", "fraction"), [(1, 1 / (1 + 12**0.25)), (3, 3 / (3 + 12**0.25))])
def test_data_sets_are_sampled_by_weight_times_the_fourth_root_of_their_size(trained, data, weight, fraction):
    extra_video = replace(
        next(video for video in data.train if video.is_fake), dataset="ours", category="zz", weight=weight
    )
    batches = BatchDataset(replace(data, train=[*data.train, extra_video]), trained.params.train, 1)
    assert np.mean([(batches[step].categories[4:] == 3).numpy() for step in range(60)]) == pytest.approx(
        fraction, abs=0.08
    )


@given(st.integers(0, 999))
def test_augmentation_is_drawn_once_a_clip_and_alike_for_a_pair(seed):
    clips = torch.rand(2, 1, 3, 32, 32, generator=torch.manual_seed(seed)).repeat(2, 3, 1, 1, 1)
    result = augment_clips(
        clips, get_args(Augmentation), create_uniform_sampler(clips, torch.manual_seed(seed), copies=2)
    )
    torch.testing.assert_close(result[:, 0], result[:, 2])
    torch.testing.assert_close(result[:2], result[2:])
    assert 0 <= result.min() <= result.max() <= 1
    assert not result.equal(clips)


def test_patch_sampling_favors_the_face_and_varies_at_its_edge():
    torch.manual_seed(0)
    draws = torch.stack([sample_patch_indices(14, 0.5) for _ in range(200)])
    assert all(len(draw.unique()) == 98 for draw in draws)
    kept = draws.flatten().bincount(minlength=196).view(14, 14) / len(draws)
    eyes_to_mouth, chin, corner = kept[6:11, 5:9].min(), kept[13, 7], kept[0, 0]
    assert (eyes_to_mouth > 0.9, 0.1 < chin < 0.9, corner) == (True, True, 0)


def test_patches_that_are_left_out_do_not_reach_the_feature():
    network, clips = Network(ModelSettings(backbone="tiny", frames=2)), torch.rand(2, 2, 3, 224, 224)
    network(clips.requires_grad_(), patch_share=0.4)[:, 0].sum().backward()
    used = clips.grad.view(4, 3, 7, 32, 7, 32).abs().sum(dim=(1, 3, 5)) > 0
    assert used[0].sum() == 20
    assert used.equal(used[:1].expand(4, -1, -1))  # adapters mix a place over time, and a pair must match


def test_a_self_blend_changes_the_face_and_drifts_over_time():
    clips = torch.rand(32, 1, 3, 64, 64, generator=torch.manual_seed(0)).repeat(1, 3, 1, 1, 1)
    change = (self_blend_clips(clips, create_uniform_sampler(clips, torch.manual_seed(0))) - clips).abs()
    assert change[..., 36:44, 28:36].flatten(1).mean(1).min() > 0.005
    assert change[..., :4, :4].flatten(1).mean(1).median() < 1e-3
    assert (change[:, 0] - change[:, 2]).abs().flatten(1).amax(1).min() > 1e-3


@pytest.mark.slow
def test_real_videos_alone_train_a_detector_on_self_blends(tmp_path):
    directory = make_dataset(tmp_path / "reals")
    rows = read_table(directory / "manifest.csv")
    rows[rows.label == "real"].to_csv(directory / "manifest.csv", index=False)
    workspace = make_workspace(
        tmp_path / "w", directory, PROBING | {"train.self_blend": 0.5, "train.steps_per_epoch": 3}
    )
    run_stages(workspace)
    assert "K/self-blended" in read_table(workspace / "reports/history.csv")
    assert ModelCard.load(workspace / "model").validation.fake == 4
    assert read_json(workspace / "reports/metrics.json")["reals"]["auc"] is None
