"""Train, choose the checkpoint and calibrate on validation videos, and write the model directory."""

import os
import subprocess
import sys
from functools import partial

import pandas as pd

from fakeradar.common.errors import FakeRadarError
from fakeradar.common.files import compute_fingerprint, hash_file
from fakeradar.common.progress import log_message
from fakeradar.datasets.keys import get_group_keys
from fakeradar.evaluation.calibration import create_reference
from fakeradar.faces.weights import load_detector_weights
from fakeradar.models.card import FRAME_HASHES_FILE, REFERENCE_FILE, VIDEOS_FILE, WEIGHTS_FILE, ModelCard
from fakeradar.models.network import Network, select_device
from fakeradar.models.storage import load_initial_weights, save_model
from fakeradar.probing.outliers import Gaussians
from fakeradar.probing.queues import FeatureQueues
from fakeradar.registry.provenance import CALIBRATION_SPLIT, ResolvedModel, merge_seen_videos
from fakeradar.registry.runs import start_training_run
from fakeradar.registry.warm_start import resolve_parent
from fakeradar.rendering.tables import format_csv, read_table, write_table
from fakeradar.stages import STAGES
from fakeradar.training import distributed
from fakeradar.training.checkpoint import load_tensors
from fakeradar.training.run import ProbingState, TrainingResult, train_model
from fakeradar.workspace.code_hash import hash_code
from fakeradar.workspace.feature_cache import create_cached_scorer
from fakeradar.workspace.outputs import open_clip_store
from fakeradar.workspace.params import TRAINING_SECTIONS
from fakeradar.workspace.paths import HISTORY, MODEL, OUTLIERS, SUBCLUSTERS, TRAINING, Workspace
from fakeradar.workspace.training_inputs import build_training_data


def run_stage(workspace: Workspace) -> None:
    processes = workspace.params.train.processes
    if processes == 1:
        _train_and_save(workspace)
        return
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nnodes=1", f"--nproc-per-node={processes}"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    # The launcher inherits the stage's lock, in case it outlives this process.
    if subprocess.run([*launcher, *loopback, "--module", __name__], close_fds=False).returncode:
        raise FakeRadarError("A training process failed. Its error is above.")


def _train_and_save(workspace: Workspace) -> None:
    params = workspace.params
    code = [hash_code(f"stages.{stage}") for stage in STAGES[STAGES.index("embed") : STAGES.index("train") + 1]]
    fingerprint = compute_fingerprint(hash_file(workspace / TRAINING), params.dump_sections(*TRAINING_SECTIONS), code)
    videos, parent = read_table(workspace / TRAINING), resolve_parent(workspace)
    if parent:
        fingerprint = compute_fingerprint(fingerprint, hash_file(parent.directory / WEIGHTS_FILE))
        log_message(f"Starting from the weights of {parent.name}")

    def prepare_network(network: Network) -> Network:
        return load_initial_weights(network, parent.directory) if parent else network

    detector = load_detector_weights(params.extract.detector)
    arguments = (
        build_training_data(videos, open_clip_store(workspace), params.extract),
        params.model,
        params.train,
        _load_probing_state(workspace) if params.uses_probing else None,
        workspace.get_checkpoint_path(fingerprint),
    )
    if distributed.get_rank():
        train_model(*arguments, prepare=prepare_network)
        return
    with start_training_run(workspace, fingerprint) as run:
        result = train_model(*arguments, run.log_history, prepare_network, partial(create_cached_scorer, workspace))
        card = ModelCard(
            fingerprint=fingerprint,
            model=params.model,
            classes=result.network.head.out_features,
            extract=params.extract,
            calibration=result.calibration,
            validation=result.validation,
            is_demo=any(spec.location.startswith("demo://") for role, spec in params.data.specs if role == "train"),
            parent=parent.name if parent else "",
        )
        save_model(workspace / MODEL, card, result.network, detector, _create_model_files(videos, result, parent))
        write_table(workspace / HISTORY, pd.DataFrame(result.history).round(6))
        for caveat in result.calibration.caveats.values():
            log_message(caveat)


def _create_model_files(videos: pd.DataFrame, result: TrainingResult, parent: ResolvedModel | None) -> dict[str, bytes]:
    """Return the drift reference, and the record of the videos that the model and its ancestors have seen."""
    groups = dict(zip(videos.sha256, get_group_keys(videos), strict=True))
    files = {REFERENCE_FILE: create_reference(result.validation_videos, result.calibration, groups).serialize()}
    inherited = [parent.videos[parent.videos.split != CALIBRATION_SPLIT]] if parent else []
    files[VIDEOS_FILE] = os.fsencode(format_csv(merge_seen_videos(videos, *inherited)))
    if parent and (hashes_path := parent.lineage_directory / FRAME_HASHES_FILE).exists():
        files[FRAME_HASHES_FILE] = hashes_path.read_bytes()
    return files


def _load_probing_state(workspace: Workspace) -> ProbingState:
    queues = FeatureQueues(**load_tensors(workspace / SUBCLUSTERS)[0]["queues"])
    gaussians = Gaussians(**load_tensors(workspace / OUTLIERS)[0]["gaussians"])
    return ProbingState(queues, gaussians, workspace.params.subcluster, workspace.params.outliers)


if __name__ == "__main__":
    with distributed.join_process_group(select_device()):
        _train_and_save(Workspace.find())
