"""Synthetic videos that the tiny model can learn, and helpers that run the product as a user does."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from typer.testing import CliRunner

from fakeradar.cli.main import app
from fakeradar.registry.connection import connect_to_mlflow
from fakeradar.stages import STAGES, run_stage
from fakeradar.video.encode import write_video
from fakeradar.workspace.dvc import get_subprocess_environment
from fakeradar.workspace.paths import Workspace
from fakeradar.workspace.scaffold import build_preset_params, create_workspace

TINY = {
    "extract.detector": "none",
    "extract.clips": 2,
    "extract.frames": 3,
    "model.backbone": "tiny",
    "model.frames": 2,
    "model.adapter_width": 8,
    "train.epochs": 2,
    "train.steps_per_epoch": 15,
    "train.self_blend": 0,
    "train.resynthesis": 0,
    "train.warmup": 0,
    "train.loss.outliers_from": 0.4,
    "train.augment": ["flip"],
    "train.learning_rate": 0.003,
    "train.head_learning_rate": 0.03,
    "evaluate.resamples": 200,
    "registry.fast_model": False,
}
TINTS = {"": (0, 0, 0), "red": (70, 0, 0), "blue": (0, 0, 70)}


def make_frames(person, method=""):
    rng = np.random.default_rng(person)
    frames = rng.uniform(90, 130) + rng.normal(0, 12, (1, 8, 8, 3)) + rng.normal(0, 1, (8, 8, 8, 3))
    return (frames + TINTS[method]).repeat(4, axis=1).repeat(4, axis=2).clip(0, 255).astype(np.uint8)


def make_dataset(directory, splits=("train",) * 6 + ("val",) * 4 + ("test",) * 5, first=0):
    """Each person has a real video and a fake by each of two methods. Adds to what the directory has."""
    rows = []
    for person, split in enumerate(splits, start=first):
        for method in TINTS:
            path = f"{method or 'real'}/{person:03}.mp4"
            write_video(directory / path, make_frames(person, method))
            rows.append((path, "fake" if method else "real", method, f"{person:03}", split))
    manifest = directory / "manifest.csv"
    table = pd.DataFrame(rows, columns=["path", "label", "method", "identity", "split"])
    table.to_csv(manifest, index=False, mode="a", header=not manifest.exists())
    return directory


def make_workspace(directory, train, overrides=None, **roles):
    datasets = {role: [str(path)] for role, path in {"train": train, **roles}.items()}
    create_workspace(directory, build_preset_params("cpu", datasets, TINY | (overrides or {})))
    return Workspace(directory)


def set_params(workspace, overrides):
    from fakeradar.workspace.params import render_params

    (workspace / "params.yaml").write_text(render_params(Workspace(workspace.root).params.apply_overrides(overrides)))
    return Workspace(workspace.root)


@cache
def _create_empty_mlflow_database():
    """Return the content of a migrated mlflow.db. The migrations cost as much as training the tiny model."""
    with tempfile.TemporaryDirectory() as directory:
        workspace = Workspace(Path(directory))
        with connect_to_mlflow(workspace), closing(sqlite3.connect(workspace.registry_database)) as database:
            return database.serialize()


def copy_prefect_database(source, target):
    """Copy Prefect's database from workspace `source` to `target`, so that a run there skips the migrations."""
    (target.state_directory / "prefect").mkdir(parents=True, exist_ok=True)
    for path in source.state_directory.glob("prefect/prefect.db*"):
        shutil.copy(path, target.state_directory / "prefect")


def run_stages(workspace, first="scan", last="evaluate"):
    """Run the stages `first` to `last` in this process, without DVC."""
    for name in STAGES[STAGES.index(first) : STAGES.index(last) + 1]:
        if name == "train" and workspace.has_own_registry and not workspace.registry_database.exists():
            workspace.registry_database.write_bytes(_create_empty_mlflow_database())
        run_stage(name, workspace)


def build_command(program, *arguments):
    return [str(Path(sys.executable).with_name(program)), *map(str, arguments)]


def run_program(program, *arguments, cwd=None, code=0, env=None):
    result = subprocess.run(
        build_command(program, *arguments),
        cwd=cwd,
        capture_output=True,
        text=True,
        env=get_subprocess_environment() | (env or {}),
        timeout=900,
    )
    assert result.returncode == code, result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


def run_cli(*arguments, **options):
    return run_program("fakeradar", *arguments, **options)


def invoke_cli(*arguments):
    """Run a command in this process and the current directory, which saves its imports. Return its standard output."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def wait_until(condition, timeout=240, interval=0.05):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(interval)
    return result


def kill_process_tree(process):
    """Kill `process`, which the test started, and its descendants."""
    if process.poll() is None:
        parent = psutil.Process(process.pid)
        parent.suspend()
        processes = [parent, *parent.children(recursive=True)]
        # All stop before any dies, or a scheduled run could report its parent's death as a failure.
        for send_signal in (psutil.Process.suspend, psutil.Process.kill):
            for member in processes:
                with suppress(psutil.NoSuchProcess):
                    send_signal(member)
    process.wait()


def require_program(program, search=""):
    if path := shutil.which(program, path=os.pathsep.join([os.environ["PATH"], search])):
        return path
    (pytest.fail if os.environ.get("FAKERADAR_REQUIRE_TOOLS") else pytest.skip)(f"{program} is not installed")
    return None
