"""Run the promotion gate on a version, store the decision, and move @staging if it passed."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fakeradar.common.files import compute_fingerprint
from fakeradar.evaluation.gate import GateDecision, evaluate_gate, find_unseen_videos
from fakeradar.faces.records import StreamItem
from fakeradar.models.card import ModelCard
from fakeradar.registry.footage import find_trained_footage
from fakeradar.registry.lineage import download_lineage, read_training_videos, require_usable_version
from fakeradar.registry.locate import MODEL_ARTIFACT_PATH, download_artifact
from fakeradar.registry.model_card import read_latest_card, render_model_card, store_card
from fakeradar.registry.provenance import CALIBRATION_SPLIT
from fakeradar.registry.versions import DECISION_TAG, PRODUCTION, REASONS_TAG, STAGING, Registry, lock_registry
from fakeradar.workspace.outputs import open_clip_store, read_extracted_videos
from fakeradar.workspace.paths import Workspace

_CRITERIA_TAG = "gate.settled"


@dataclass(frozen=True)
class GateOutcome:
    version: str
    passed: bool
    reasons: list[str]
    is_new: bool

    def describe(self) -> str:
        decision = "passed the gate" if self.passed else "was refused"
        if not self.is_new:
            return f"Nothing new: the model is version {self.version}, which {decision}."
        return f"Version {self.version} {decision}{' and is at @staging' * self.passed}."


def run_promotion_gate(workspace: Workspace, number: str) -> GateOutcome:
    videos = read_extracted_videos(workspace)
    split = "gate" if (videos.split == "gate").any() else "val"
    gate_videos = videos[videos.split == split]
    gate_rows = gate_videos[["sha256", "label", "method"]].to_numpy().tolist()
    criteria = compute_fingerprint(workspace.params.dump_sections("gate"), gate_rows)
    with lock_registry(workspace) as registry:
        version = registry.get_version(number)
        require_usable_version(version, workspace)
        passed, stored_criteria = version.tags.get(DECISION_TAG) == "passed", version.tags.get(_CRITERIA_TAG)
        # A refused version is re-evaluated if the criteria change. A passed one is never promoted twice.
        if stored_criteria and (passed or stored_criteria == criteria):
            if (card := read_latest_card(registry, version)) != version.description:
                store_card(registry, version, card)
            return GateOutcome(number, passed, version.tags[REASONS_TAG].split("\n"), is_new=False)
        directory = download_artifact(str(version.source), MODEL_ARTIFACT_PATH, workspace)
        training = videos[videos.split == "train"]
        decision = _compare_versions(workspace, registry, number, directory, gate_videos, training)
        if split == "val":
            decision.caveats.append("Evaluated on validation, which also chose the checkpoint: there is no gate set.")
        calibration_videos = read_training_videos(version, workspace).query(f"split == '{CALIBRATION_SPLIT}'")
        if reused_count := gate_videos.sha256.isin(calibration_videos.sha256).sum():
            decision.caveats.append(
                f"{reused_count} gate videos also set the thresholds, so error counts are optimistic."
            )
        store_card(
            registry, version, render_model_card(workspace, ModelCard.load(directory), version, videos, decision)
        )
        registry.set_tag(number, REASONS_TAG, "\n".join(decision.format_reasons()))
        registry.set_tag(number, "gate.evidence", "thin" if decision.is_thin else "enough")
        registry.set_tag(number, DECISION_TAG, "passed" if decision.passed else "refused")
        if decision.passed:
            registry.move_alias(STAGING, number, "passed the gate")
        registry.set_tag(number, _CRITERIA_TAG, criteria)
        return GateOutcome(number, decision.passed, decision.format_reasons(), is_new=True)


def _compare_versions(
    workspace: Workspace, registry: Registry, number: str, directory: Path, videos: pd.DataFrame, training: pd.DataFrame
) -> GateDecision:
    baseline_aliases: dict[str, list[str]] = {}
    for alias, baseline in sorted(registry.get_aliases().items()):
        if alias in (STAGING, PRODUCTION) and baseline != number:
            baseline_aliases.setdefault(baseline, []).append(f"@{alias}")
    initial_count, has_fakes = len(videos), (videos.label == "fake").any()
    for baseline in (number, *baseline_aliases):
        version = registry.get_version(baseline)
        seen = read_training_videos(version, workspace).query("split == 'train'")
        # Validation has already compared the gate videos with the present training split.
        former = set(seen.sha256) - set(training.sha256)
        lineage = download_lineage(version, workspace)
        near_duplicates = find_trained_footage(workspace, lineage, former, set(videos.sha256))
        videos = videos[find_unseen_videos(videos, seen, training, near_duplicates)]
    excluded_count, videos = initial_count - len(videos), videos.assign(is_synthetic=False)
    if not has_fakes:
        copies = videos[videos.status == "ok"].assign(label="fake", is_synthetic=True)
        videos = pd.concat([videos, copies], ignore_index=True)
    baselines = {}
    for baseline, aliases in baseline_aliases.items():
        path = download_artifact(str(registry.get_version(baseline).source), MODEL_ARTIFACT_PATH, workspace)
        baselines[f"version {baseline} ({', '.join(aliases)})"] = score_with_model(workspace, path, videos).score
    params = workspace.params
    validation, candidate = ModelCard.load(directory).validation, score_with_model(workspace, directory, videos)
    decision = evaluate_gate(validation.auc, candidate, baselines, params.gate, params.evaluate)
    if not has_fakes:
        decision.caveats.append("There is no fake gate video, so synthetic fakes made from the real ones stood in.")
    if excluded_count:
        decision.caveats.append(f"{excluded_count} gate videos were left out: a compared model trained on them.")
    return decision


def score_with_model(workspace: Workspace, directory: Path, videos: pd.DataFrame) -> pd.DataFrame:
    """Score `videos` with the model in `directory`, reusing stored clips if its extraction settings match."""
    from fakeradar.evaluation.scores import assign_verdicts
    from fakeradar.inference.predictor import Predictor
    from fakeradar.training.synthesis import synthesize_fake_stream
    from fakeradar.workspace.feature_cache import create_cached_scorer

    with closing(Predictor(directory, "", exact=True)) as model:
        streams: Iterable[Iterator[StreamItem]]
        if model.card.extract == workspace.params.extract:
            streams = map(open_clip_store(workspace).stream, videos.sha256)
        else:
            streams = model.pool.stream_many(workspace.locator.get_video_paths(videos, workspace.params.data))
        streams = (
            synthesize_fake_stream(items, workspace.params.train, sha256) if is_synthetic else items
            for items, sha256, is_synthetic in zip(streams, videos.sha256, videos.is_synthetic, strict=True)
        )
        scorer = create_cached_scorer(workspace, model.network)
        return assign_verdicts(videos, scorer.score_streams(streams), model.card.calibration, model.card.extract)
