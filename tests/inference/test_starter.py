import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

import fakeradar
from fakeradar.inference.starter import PACKAGED_DIRECTORY, locate_starter
from fakeradar.models.card import WEIGHTS_FILE, ModelCard
from fakeradar.registry.warm_start import starts_from_starter
from fakeradar.workspace.paths import Workspace
from fakeradar.workspace.scaffold import build_preset_params, create_workspace
from tests.support import make_dataset, make_workspace, run_cli, run_stages


@pytest.fixture(scope="module")
def starter_cache(samples, tmp_path_factory):
    """A user cache directory with the assembled starter."""
    directory = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fakeradar.inference.starter.user_cache_path", lambda name: directory / name)
        locate_starter()
        yield directory
    shutil.rmtree(directory)


def test_the_package_holds_under_five_megabytes():
    assert 0 < sum(path.stat().st_size for path in PACKAGED_DIRECTORY.iterdir()) < 5e6


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, True),
        ({"train.init_from": None}, False),
        ({"model.backbone": "dinov2-s14"}, False),
        ({"model.adapter_width": 384}, False),
        ({"model.pretrained": False}, False),
    ],
)
def test_the_cpu_preset_starts_from_the_starter_where_its_weights_fit(overrides, expected):
    assert starts_from_starter(build_preset_params("cpu", {"train": ["videos"]}, overrides)) == expected


def test_a_workspace_never_falls_back_to_the_starter(dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(make_workspace(tmp_path / "w", dataset).root)
    with pytest.raises(fakeradar.FakeRadarError, match="No model is at"):
        fakeradar.load()


def test_outside_a_workspace_the_starter_scores_and_states_its_limits(samples, starter_cache):
    fakeradar.load("starter").close()
    paths = [samples / "awkward-more" / name for name in ("clean.mp4", "quarter-downloaded.mp4")]
    offline = {"XDG_CACHE_HOME": str(starter_cache), "HF_HUB_OFFLINE": "1"}
    output = run_cli("predict", *paths, "--json", env=offline)
    whole, truncated = map(json.loads, output.stdout.splitlines())
    assert (whole["model"], whole["coverage"], truncated["verdict"]) == ("starter", 1, "uncertain")
    assert whole["score"] < whole["thresholds"]["fake"]
    assert "US Congress" in output.stderr


def test_the_cpu_preset_trains_on_from_the_starters_weights(starter_cache, tmp_path):
    directory = make_dataset(tmp_path / "videos", ["train", "val"])
    overrides = {"extract.detector": "none", "extract.clips": 1, "train.augment": ["flip"], "train.batch_size": 2}
    overrides |= {"train.epochs": 1, "train.steps_per_epoch": 1}
    create_workspace(tmp_path / "w", params := build_preset_params("cpu", {"train": [str(directory)]}, overrides))
    run_stages(Workspace(tmp_path / "w"), last="train")
    initial, trained = (load_file(path / WEIGHTS_FILE) for path in (PACKAGED_DIRECTORY, tmp_path / "w/model"))
    # Adam's first step moves a weight by at most the learning rate.
    change = max(np.abs(trained[name] - initial[name]).max() for name in initial if "adapter" in name)
    assert change == pytest.approx(params.train.learning_rate, rel=0.01)
    assert ModelCard.load(tmp_path / "w/model").parent == "starter"
    shutil.rmtree(tmp_path / "w")
