"""Run a study's trials on one workspace, skipping the finished ones."""

from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from torch import Tensor

from fakeradar.common.errors import FakeRadarError
from fakeradar.common.files import compute_fingerprint, hash_file, remove_path, write_atomically
from fakeradar.evaluation.metrics import compute_metrics
from fakeradar.faces.store import ClipStore
from fakeradar.inference.starter import PACKAGED_DIRECTORY, locate_starter
from fakeradar.models.card import WEIGHTS_FILE
from fakeradar.models.network import Network
from fakeradar.models.storage import load_initial_weights
from fakeradar.probing.queues import FeatureQueues
from fakeradar.registry.connection import connect_to_mlflow
from fakeradar.registry.runs import Run, find_or_create_run
from fakeradar.registry.warm_start import starts_from_starter
from fakeradar.studies.activations import ActivationCache
from fakeradar.studies.catalog import Trial, find_study
from fakeradar.studies.measure import measure_trial
from fakeradar.studies.report import write_report
from fakeradar.studies.results import StudyResults
from fakeradar.training.features import embed_frozen
from fakeradar.training.run import ProbingState, train_model
from fakeradar.workspace.code_hash import hash_code
from fakeradar.workspace.outputs import open_clip_store, read_extracted_videos
from fakeradar.workspace.params import TRAINING_SECTIONS, Params
from fakeradar.workspace.paths import Workspace
from fakeradar.workspace.training_inputs import build_training_data


class StudyRunner:
    def __init__(
        self,
        workspace: Workspace,
        videos: pd.DataFrame,
        name: str,
        seed_count: int,
        only: list[str],
        overrides: dict[str, Any],
    ) -> None:
        if fixed := [key for key in overrides if key.split(".")[0] not in TRAINING_SECTIONS[1:]]:
            raise FakeRadarError(f"A study's trials share the workspace's clips, so change {fixed[0]} in params.yaml.")
        self.workspace, self.videos, self.name, self.overrides = workspace, videos, name, overrides
        self.test = videos[videos.split == "test"]
        if self.test.empty:
            raise FakeRadarError("A study needs test videos. Add a data set to data.test in params.yaml.")
        training = videos[videos.split == "train"]
        sets = {str(name): sorted({*rows.method} - {""}) for name, rows in training.groupby("dataset", sort=False)}
        self.trials = find_study(name).list_trials(workspace.params.apply_overrides(overrides), sets, seed_count, only)
        self._code = [hash_code(module) for module in ("studies.measure", "workspace.training_inputs")]
        self._starter_hash = hash_file(PACKAGED_DIRECTORY / WEIGHTS_FILE)
        self._activations = ActivationCache()
        self._embedded: dict[str, tuple[Tensor, Tensor]] = {}

    @classmethod
    def from_outputs(cls, workspace: Workspace, *arguments: Any) -> StudyRunner:
        return cls(workspace, read_extracted_videos(workspace), *arguments)

    @cached_property
    def _store(self) -> ClipStore:
        return open_clip_store(self.workspace)

    def get_params(self, trial: Trial) -> Params:
        return self.workspace.params.apply_overrides(trial.overrides | self.overrides | {"train.seed": trial.seed})

    def get_training_videos(self, trial: Trial) -> pd.DataFrame:
        rows = self.videos[self.videos.split.isin(["train", "val"]) & (self.videos.status == "ok")]
        rows = rows[rows.dataset == trial.dataset] if trial.dataset else rows
        return rows[(rows.label == "real") | (rows.method == trial.method)] if trial.method else rows

    def get_directory(self, trial: Trial) -> Path:
        """Return a path keyed by all inputs of `trial`, so that studies share identical trials."""
        tables = (self.get_training_videos(trial), self.test)
        data = [int(pd.util.hash_pandas_object(rows, False).sum()) for rows in tables]
        params = self.get_params(trial)
        parent_hash = self._starter_hash if starts_from_starter(params) else None
        settings = params.dump_sections(*TRAINING_SECTIONS)
        key = compute_fingerprint(data, settings, trial.degraded, trial.inspected, self._code, parent_hash)
        return self.workspace.state_directory / "cells" / key

    def is_finished(self, trial: Trial) -> bool:
        return self.get_directory(trial).exists()

    def run_trial(self, trial: Trial) -> None:
        """Train `trial` unless it is finished, and update its MLflow run."""
        directory, params = self.get_directory(trial), self.get_params(trial)
        with connect_to_mlflow(self.workspace) as client:
            parent = self._get_parent_run(client)
            fingerprint = compute_fingerprint(parent.id, directory.name)
            run = find_or_create_run(client, self.workspace, fingerprint, str(trial), parent)
            if directory.exists() and client.get_run(run.id).info.status == "FINISHED":
                return
            with run.track_status():
                run.log_params(params.dump_sections(*TRAINING_SECTIONS))
                if not directory.exists():
                    self._train_trial(trial, run)
                scores = StudyResults([(directory, trial)], self.test, params.evaluate).scores
                metrics = {name: compute_metrics(rows, params.evaluate) for name, rows in scores.groupby("dataset")}
                run.log_metrics({"test": metrics})

    def write_report(self, failures: list[str]) -> Path:
        finished = [(self.get_directory(trial), trial) for trial in self.trials if self.is_finished(trial)]
        results = StudyResults(finished, self.test, self.workspace.params.evaluate)
        target = self.workspace / f"studies/{self.name}"
        with write_atomically(target) as temporary_path:
            budgets = {trial.variant: self.get_params(trial) for _, trial in finished}
            write_report(temporary_path, self.name, results, self.videos, budgets, failures)
        with connect_to_mlflow(self.workspace) as client:
            parent = self._get_parent_run(client)
            client.log_artifacts(parent.id, str(target))
            client.set_terminated(parent.id, "FAILED" if failures else "FINISHED")
        return target / "report.html"

    def _get_parent_run(self, client: Any) -> Run:
        return find_or_create_run(client, self.workspace, compute_fingerprint("study", self.name), f"study {self.name}")

    def _train_trial(self, trial: Trial, run: Run) -> None:
        params, directory, videos = self.get_params(trial), self.get_directory(trial), self.get_training_videos(trial)
        for split in ("train", "val"):
            if len({*videos.label[videos.split == split], *["fake"] * (params.train.synthetic_fraction > 0)}) < 2:
                raise FakeRadarError(f"its {split} split lacks real or fake videos.")
        data, probing = build_training_data(videos, self._store, params.extract), None
        if params.uses_probing:
            model = params.model.model_dump(include={"backbone", "pretrained", "frames", "normalize"})
            if (
                key := compute_fingerprint(model, params.outliers.queue, trial.dataset, trial.method)
            ) not in self._embedded:
                self._embedded = {key: embed_frozen(params.model, data, params.outliers.queue)}
            queues = FeatureQueues.from_features(*self._embedded[key], params.subcluster)
            probing = ProbingState(queues, queues.fit_gaussians(params.outliers), params.subcluster, params.outliers)
        checkpoint = self.workspace.get_checkpoint_path(directory.name)
        is_cacheable = {*params.train.augment} <= {"flip"} and not params.train.synthetic_fraction

        def prepare_network(network: Network) -> Network:
            if starts_from_starter(params):
                load_initial_weights(network, locate_starter())
            return self._activations.attach(network, cache_training_frames=is_cacheable)

        trained = train_model(data, params.model, params.train, probing, checkpoint, run.log_history, prepare_network)
        with write_atomically(directory) as temporary_path:
            measure_trial(temporary_path, trial, trained, self.test, self._store, params.extract)
        remove_path(checkpoint)
