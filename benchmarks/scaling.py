"""Time and memory from 100 to 1,000 videos with a tiny model, and a run with nothing to do."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import Row, measure_process
from fakeradar.video.encode import write_video
from fakeradar.workspace.scaffold import build_preset_params, create_workspace

_TINY = {
    "extract.detector": "none",
    "extract.clips": 1,
    "extract.frames": 2,
    "model.backbone": "tiny",
    "train.epochs": 1,
    "train.steps_per_epoch": 10,
    "train.self_blend": 0,
    "registry.fast_model": False,
}
_API = "import fakeradar, glob; sum(1 for _ in fakeradar.load('model').predict_many(glob.glob('../videos/*/*')))"


def benchmark_scaling(_options):
    for count in (100, 1000):
        with tempfile.TemporaryDirectory() as directory:
            videos, workspace, rng = Path(directory, "videos"), Path(directory, "workspace"), np.random.default_rng(0)
            for index in range(count):
                frames = rng.integers(100, 120, (4, 64, 64, 3), np.uint8) + 60 * (index % 2)
                write_video(videos / ("real", "fake")[index % 2] / f"{index}.mp4", frames)
            create_workspace(workspace, build_preset_params("cpu", {"train": [str(videos)]}, _TINY))
            for task, command in {
                "`fakeradar run`": ("fakeradar", "run"),
                "`fakeradar run` with nothing to do": ("fakeradar", "run"),
                "`fakeradar predict`": ("fakeradar", "predict", videos, "--model", "model", "--json"),
                "`fakeradar study recipes`": ("fakeradar", "study", "recipes"),
                "`predict_many`": ("python", "-c", _API),
            }.items():
                seconds, memory = measure_process(*command, cwd=workspace)
                yield Row(f"{task}, {count:,} videos", seconds, comment=f"peak {memory:,.0f} MB")
