"""Score every test video, and report by data set and by method."""

import pandas as pd

from fakeradar.common.files import write_json
from fakeradar.common.progress import log_message
from fakeradar.evaluation.figures import write_evaluation_figures, write_training_figure
from fakeradar.evaluation.formatting import format_auc
from fakeradar.evaluation.metrics import compute_dataset_metrics, compute_error_curves
from fakeradar.evaluation.scores import assign_verdicts, require_scores
from fakeradar.inference.starter import STARTER
from fakeradar.models.card import ModelCard
from fakeradar.models.storage import load_network
from fakeradar.registry.runs import record_results
from fakeradar.registry.warm_start import check_inherited_leaks
from fakeradar.rendering.tables import write_table
from fakeradar.workspace.feature_cache import create_cached_scorer
from fakeradar.workspace.outputs import open_clip_store, read_extracted_videos
from fakeradar.workspace.paths import CURVES, FIGURES, HISTORY, METRICS, MODEL, SCORES, Workspace


def run_stage(workspace: Workspace) -> None:
    videos, store = read_extracted_videos(workspace), open_clip_store(workspace)
    card = ModelCard.load(workspace / MODEL)
    # A new test set does not rerun the train stage, which checks this too. The starter lists no training videos.
    if card.parent not in ("", STARTER):
        check_inherited_leaks(workspace, workspace / MODEL, card.parent)
    test = videos[videos.split == "test"]
    for name in sorted({*videos.dataset[videos.split != "gate"]} - {*test.dataset}):
        log_message(f"{name}: its test split is empty, so it is not evaluated")
    scorer = create_cached_scorer(workspace, load_network(workspace / MODEL, card))
    outputs = scorer.score_streams(map(store.stream, test.sha256))
    scored = require_scores(assign_verdicts(test, outputs, card.calibration, card.extract))
    datasets = scored.groupby("dataset", sort=False)
    metrics = {name: compute_dataset_metrics(rows, workspace.params.evaluate) for name, rows in datasets}
    for name, result in metrics.items():
        log_message(f"{name}: AUC {format_auc(result)} on {result['real']} real and {result['fake']} fake videos")
    write_json(workspace / METRICS, metrics)
    columns = ["dataset", "path", "label", "method", "identity", "score", "verdict", "error"]
    write_table(workspace / SCORES, scored[columns])
    write_table(workspace / CURVES, compute_error_curves(scored))
    write_evaluation_figures(workspace / FIGURES, scored)
    write_training_figure(workspace / FIGURES / "training.png", pd.read_csv(workspace / HISTORY))
    record_results(workspace)
