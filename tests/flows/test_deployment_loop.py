"""A model's life after training, on real DVC, Prefect and MLflow: measure, watch, retrain, hand over and erase."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest

from fakeradar.common.errors import FakeRadarError
from fakeradar.common.files import hash_file, read_json
from fakeradar.models.card import ModelCard
from fakeradar.monitoring.prediction_log import read_log
from fakeradar.monitoring.queue import read_queue, set_label
from fakeradar.registry.locate import locate_model
from fakeradar.registry.versions import open_registry
from fakeradar.rendering.tables import read_table
from fakeradar.video.encode import write_video
from fakeradar.workspace.dvc import run_dvc
from fakeradar.workspace.git import run_git
from fakeradar.workspace.paths import MANIFEST, Workspace
from fakeradar_flows.drift import check_logs_for_drift
from fakeradar_flows.pipeline import Pipeline
from tests.support import TINY, invoke_cli, make_dataset, make_frames, run_cli, run_stages, set_params


@pytest.fixture
def workspace(trained, tmp_path, monkeypatch):
    root = shutil.copytree(trained.root, tmp_path / "workspace", ignore=shutil.ignore_patterns("prefect"))
    monkeypatch.chdir(root)
    return Workspace(root)


def read_registry(workspace):
    with open_registry(workspace) as registry:
        return sorted(int(version.version) for version in registry.list_versions()), registry.get_aliases()


def find_traces(directories, hashes):
    """Search every file for the hashes, which a clip shard has as member names. Independent of `forget`'s check."""
    files = [path for directory in directories for path in directory.rglob("*") if path.is_file()]
    return [p for p in files if p.name != "forgotten.json" and any(h.encode() in p.read_bytes() for h in hashes)]


def test_the_whole_loop(workspace, dataset, webhook_requests, tmp_path, monkeypatch):
    run_dvc(workspace.root, "remote", "add", "--default", "store", str(tmp_path / "remote"))
    invoke_cli("promote", 1, "--to", "production")
    unseen = make_dataset(tmp_path / "unseen", ["test"] * 9, first=100)

    # evaluate: overlap is counted, the card follows, and the registry does not change.
    results = [json.loads(line) for line in invoke_cli("evaluate", dataset, unseen, "--json").splitlines()]
    assert [(result["dataset"], result["seen_in_training"]) for result in results] == [("tints", 30), ("unseen", 0)]
    assert "unseen (evaluate)" in invoke_cli("models", 1)
    assert read_registry(workspace) == ([1], {"production": "1", "staging": "1"})

    # calibrate: real videos alone move the upper threshold.
    shutil.copytree(unseen / "real", tmp_path / "reals/real")
    with pytest.raises(FakeRadarError, match="1% needs 99 real videos, and there are 9"):
        invoke_cli("calibrate", tmp_path / "reals", "--false-positive-rate", 0.01)
    assert "Version 2 passed the gate" in invoke_cli("calibrate", tmp_path / "reals", "--false-positive-rate", 0.1)
    directories = [locate_model(number).directory for number in "12"]
    before, after = (ModelCard.load(directory).calibration for directory in directories)
    assert (after.false_positive_rate, after.real_threshold) == (0.1, before.real_threshold)
    assert len({hash_file(directory / "weights.safetensors") for directory in directories}) == 1

    # drift: quiet on new people, and fires on a new kind of forgery.
    assert not json.loads(invoke_cli("drift", unseen, "--json"))["drifted"]
    for person in range(200, 216):
        frames = make_frames(person)
        frames[..., 1] += 70
        write_video(tmp_path / f"incoming/{person}.mp4", frames)
    log = tmp_path / "predictions.jsonl"
    invoke_cli("predict", tmp_path / "incoming", "--log", log)
    assert json.loads(invoke_cli("drift", log, "--json"))["tests"]["features"]["drifted"]

    # review, and data add with a half-filled queue that was moved.
    invoke_cli("review", log, "--output", tmp_path / "queue.csv", "--count", 10)
    items = read_queue(tmp_path / "queue.csv")
    for item in items[:6]:
        set_label(tmp_path / "queue.csv", item.path, "fake")
    with pytest.raises(FakeRadarError, match="will not be overwritten"):
        invoke_cli("review", log, "--output", tmp_path / "queue.csv")
    assert invoke_cli("run", "--plan").count("up to date") == 7
    invoke_cli("data", "add", shutil.copy(tmp_path / "queue.csv", unseen / "labeled.csv"))

    # A warm start. The flow reports the drift once.
    plan = invoke_cli("run", "--plan", "-S", "train.init_from=@production")
    assert "labeled: 6 videos added" in plan
    assert "train.init_from changes from auto to @production" in plan
    assert Workspace(workspace.root).params.train.init_from == "auto"
    output = run_cli("run", "-S", "train.init_from=@production", cwd=workspace.root)
    assert "Starting from the weights of fakeradar version 1" in output.stderr
    assert "Version 3 passed the gate" in output.stdout
    check_logs_for_drift(workspace := Workspace(workspace.root))
    assert [body["event"] for body in webhook_requests] == ["drift", "promoted"]
    queued, comparison = map(
        json.loads, invoke_cli("compare", 1, 3, "data/added/labeled.csv", unseen, "--json").splitlines()
    )
    assert queued["left_out"] == 4
    assert comparison["auc_change_low"] <= comparison["auc_change"] <= comparison["auc_change_high"]
    assert comparison["second"]["model"] == "fakeradar version 3"

    # Hand it over. The parent's training data is a leak in the child's test set.
    invoke_cli("promote", 3, "--to", "production")
    invoke_cli("export", exported := tmp_path / "exported")
    assert read_json(exported / "export.json")["gate_decision"] == "passed"
    assert "tints" in read_json(exported / "metrics.json")
    other_data = make_dataset(tmp_path / "other", ["train", "train", "val", "val"], first=300)
    assignments = [f"-S{key}={json.dumps(value)}" for key, value in TINY.items()]
    invoke_cli("init", tmp_path / "child", "--from", exported, "--train", other_data, "--test", dataset, *assignments)
    monkeypatch.chdir(tmp_path / "child")
    with pytest.raises(FakeRadarError, match="30 held-out videos overlap the training data of the parent"):
        run_stages(Workspace(tmp_path / "child"), last="train")
    assert "Imported fakeradar version 3 as version 1" in invoke_cli("import", exported)
    invoke_cli("promote", 1, "--to", "staging")
    assert "used 3 videos" in invoke_cli("models", "--trained-on", "002")
    card = ModelCard.load(exported)
    card.model_copy(update={"limits": ("edited",)}).save(exported)
    assert "edited export" in locate_model(str(exported)).name

    # forget a person in the test split: every version stays, and the other clips survive on the remote.
    monkeypatch.chdir(workspace.root)
    stores = [workspace.root, tmp_path / "remote"]
    manifest = read_table(workspace / MANIFEST)
    hashes = set(manifest.sha256[manifest.identity == "012"])
    with pytest.raises(FakeRadarError, match="No identity or video"):
        invoke_cli("models", "--trained-on", "nobody")
    traces = find_traces(stores, hashes)
    assert "Would remove clips" in invoke_cli("forget", "012", "--dry-run")
    assert find_traces(stores, hashes) == traces != []
    assert "The receipt is" in invoke_cli("forget", "012")
    assert find_traces(stores, hashes) == []
    assert read_registry(workspace) == ([1, 2, 3], {"production": "3", "staging": "3"})
    run_git(tmp_path, "clone", "workspace", "clone")
    Pipeline(clone := Workspace(tmp_path / "clone")).update_outputs()
    stored = {name[:64] for shard in (clone / "data/clips").iterdir() for name in zipfile.ZipFile(shard).namelist()}
    assert stored == set(manifest.sha256) - hashes
    run_stages(clone, last="scan")
    assert "012" not in set(read_table(clone / MANIFEST).identity)

    # forget a video that @production has seen: incomplete until that version and a stray copy are gone.
    video = manifest.query("dataset == 'labeled' and split == 'train'").iloc[0]
    name = video.path.rpartition("/")[2]
    stray_copy = shutil.copy(tmp_path / "incoming" / name, workspace / "copy.mp4")
    with pytest.raises(FakeRadarError, match=r"(?s)not complete.*version 3 has seen them.*copy\.mp4"):
        invoke_cli("forget", name)
    stray_copy.unlink()
    invoke_cli("rollback")
    with pytest.raises(FakeRadarError, match="Version 3 has seen"):
        invoke_cli("promote", 3, "--to", "production", "--force")
    assert "The receipt is" in invoke_cli("forget", name)
    assert find_traces(stores, [video.sha256]) == []
    assert video.sha256 not in {each.sha256 for each in [*read_log(log), *read_queue(tmp_path / "queue.csv")]}
    assert len(list(read_log(log))) == 15
    assert read_registry(workspace) == ([1, 2], {"production": "1"})
    with pytest.raises(FakeRadarError, match="cannot be used"):
        invoke_cli("import", exported)


def test_a_warm_start_begins_at_the_parents_weights_and_inherits_its_videos(workspace, tmp_path):
    from safetensors.numpy import load_file

    parent = shutil.copytree(workspace / "model", tmp_path / "parent")
    data = make_dataset(tmp_path / "other", ["train", "train", "val", "val"], first=300)
    overrides = {"data.train": [str(data)], "train.init_from": str(parent), "train.steps_per_epoch": 1}
    overrides |= {"train.learning_rate": 1e-9, "train.head_learning_rate": 1e-9}
    workspace = set_params(workspace, overrides | {"train.loss.contrastive": 0, "train.loss.outlier_class": False})
    run_stages(workspace, last="train")
    before, after = (load_file(path / "weights.safetensors")["head.weight"] for path in (parent, workspace / "model"))
    assert after == pytest.approx(before[:2], abs=1e-6)
    assert len(read_table(workspace / "model/training-videos.csv")) == 30 + 12
    with pytest.raises(FakeRadarError, match=r"model\.adapter_width is 4, but .* has 8"):
        run_stages(set_params(workspace, {"model.adapter_width": 4}), "train", "train")


@pytest.mark.slow
def test_a_released_workspace_is_measured_calibrated_and_erased(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures/release-0.1.0.tar.xz", tmp_path)
    workspace, videos = Workspace(tmp_path / "workspace"), tmp_path / "videos"
    monkeypatch.chdir(workspace.root)
    with pytest.raises(FakeRadarError, match="nothing was removed"):
        invoke_cli("clean", "--drop", 1)
    assert "verdicts changed" in invoke_cli("compare", 1, 2)

    # With its labels exchanged, most videos are mistakes.
    rows = read_table(videos / "manifest.csv")
    rows.assign(label=rows.label.map({"real": "fake", "fake": "real"})).to_csv(videos / "swapped.csv", index=False)
    metrics = json.loads(invoke_cli("evaluate", videos / "swapped.csv", "--report", "errors.html", "--json"))
    mistake_count = metrics["false_alarms"] + metrics["missed"] + metrics["uncertain"]
    report = (workspace / "errors.html").read_text()
    assert 0 < report.count("True label") == mistake_count <= report.count("data:image/jpeg")

    # A prediction CSV has paths relative to the directory in which `predict` ran.
    invoke_cli("predict", "../videos/real", "--csv", "out/scores.csv")
    read_table(workspace / "out/scores.csv").assign(label="real").to_csv("out/scores.csv", index=False)
    invoke_cli("data", "add", "out/scores.csv", "--role", "gate")
    assert set(read_table(workspace / "data/added/scores.csv").path) == set(map(str, videos.glob("real/*")))
    set_params(workspace, {"data.gate": []})

    assert "--force" in invoke_cli("import", tmp_path / "exported")
    assert "Version 4" in invoke_cli("calibrate", videos, "--model", 3, "--false-positive-rate", 0.2)
    invoke_cli("calibrate", videos, "--model", tmp_path / "exported", "--miss-rate", 0.2, "--output", tmp_path / "mine")
    assert ModelCard.load(tmp_path / "mine").calibration.miss_rate == 0.2

    assert "The receipt is" in invoke_cli("forget", videos / "real/00.mp4", "--drop-production")
    assert find_traces([workspace.root], [hash_file(videos / "real/00.mp4")]) == []
    assert read_registry(workspace) == ([], {})
    assert not (workspace / "errors.html").exists()
    assert len(read_table(workspace / "out/scores.csv")) == 6
