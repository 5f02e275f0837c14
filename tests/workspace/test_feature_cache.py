import numpy as np
import pytest
import torch

from fakeradar.common.errors import FakeRadarError
from fakeradar.models.network import Network, create_scorer
from fakeradar.models.settings import ModelSettings
from fakeradar.registry.promotion import run_promotion_gate
from fakeradar.registry.register import register_model
from fakeradar.workspace.feature_cache import create_cached_scorer
from fakeradar.workspace.paths import FEATURE_CACHE, Workspace
from tests.support import invoke_cli, make_workspace, run_stages

CLIPS = np.random.default_rng(0).integers(256, size=(4, 2, 224, 224, 3), dtype=np.uint8)


@pytest.fixture
def network():
    return Network(ModelSettings(backbone="tiny", frames=2, adapter_width=8))


@pytest.fixture
def embedded_counts(monkeypatch):
    """The number of clips in each forward pass of any network."""
    counts, embed_frames = [], Network.embed_frames

    def count_and_embed(self, clips, *arguments):
        counts.append(len(clips))
        return embed_frames(self, clips, *arguments)

    monkeypatch.setattr(Network, "embed_frames", count_and_embed)
    return counts


def test_cached_features_equal_computed_ones_in_any_order(network, embedded_counts, tmp_path):
    expected = create_scorer(network).embed(CLIPS)
    assert np.array_equal(create_cached_scorer(Workspace(tmp_path), network).embed(CLIPS), expected)
    embedded_counts.clear()
    assert np.array_equal(create_cached_scorer(Workspace(tmp_path), network).embed(CLIPS[::-2]), expected[::-2])
    assert embedded_counts == []


@pytest.mark.parametrize("change", ["pixel", "weight", "setting"])
def test_any_changed_input_misses_the_cache(network, tmp_path, change):
    previous, clips = create_cached_scorer(Workspace(tmp_path), network).embed(CLIPS), CLIPS.copy()
    if change == "pixel":
        clips[-1, -1, -1, -1] ^= 128
    elif change == "weight":
        torch.nn.init.normal_(network.encoder.blocks[0].adapter.up.weight)
    else:
        network.settings = network.settings.model_copy(update={"normalize": True})
    actual = create_cached_scorer(Workspace(tmp_path), network).embed(clips)
    assert np.array_equal(actual, create_scorer(network).embed(clips))
    assert not np.array_equal(actual, previous)


def test_a_damaged_cache_is_named(network, tmp_path):
    scorer = create_cached_scorer(Workspace(tmp_path), network)
    scorer.embed(CLIPS)
    [path] = tmp_path.rglob("*.sqlite")
    path.write_bytes(b"damaged" * 1000)
    with pytest.raises(FakeRadarError, match=rf"{path.name}: file is not a database. It is safe to delete"):
        scorer.embed(CLIPS)


def test_the_gate_and_a_second_evaluation_embed_nothing(dataset, embedded_counts, tmp_path, monkeypatch):
    workspace = make_workspace(tmp_path / "w", dataset)
    (workspace / "dvc.lock").write_text("schema: '2.0'\nstages: {}")
    run_stages(workspace)
    scores = (workspace / "reports/scores.csv").read_bytes()
    embedded_counts.clear()
    run_stages(workspace, first="evaluate")
    assert run_promotion_gate(workspace, register_model(workspace)).passed
    assert embedded_counts == []
    assert (workspace / "reports/scores.csv").read_bytes() == scores

    monkeypatch.chdir(workspace.root)
    assert f"Removed .fakeradar/{FEATURE_CACHE}" in invoke_cli("clean")
