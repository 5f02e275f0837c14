"""Convert manifest rows to the trainer's input."""

from functools import partial

import pandas as pd

from fakeradar.datasets.keys import get_leak_keys
from fakeradar.datasets.schema import get_optional_column, iter_manifest_rows
from fakeradar.faces.forged_clips import ClipSelection, select_forged_clips
from fakeradar.faces.settings import ExtractSettings
from fakeradar.faces.store import ClipStore
from fakeradar.training.data import REAL_CATEGORY, SELF_BLENDED, SUBJECT, LabeledVideo, TrainingData
from fakeradar.video.degrade import compress_clip, degrade_randomly

_CALIBRATION_CRF = 32


def build_training_data(videos: pd.DataFrame, store: ClipStore, extract: ExtractSettings) -> TrainingData:
    splits: dict[str, list[LabeledVideo]] = {"train": [], "val": []}
    pair_keys = get_leak_keys(videos)[["source", "identity"]].assign(dataset=videos.dataset).to_dict("records")
    intervals = get_optional_column(videos, "forged_intervals")
    for row, keys, forged_intervals in zip(iter_manifest_rows(videos), pair_keys, intervals, strict=True):
        record = store.read_record(row.sha256)
        selection = ClipSelection(SUBJECT, tuple(range(len(record.faces[SUBJECT]))))
        # Validation scores whole videos, as prediction does.
        if row.label == "fake" and row.split == "train":
            selection = select_forged_clips(record, forged_intervals)
        if selection.omission:
            continue
        method = row.method if row.method not in ("", REAL_CATEGORY, SELF_BLENDED) else "fake"
        splits[row.split].append(
            LabeledVideo(
                row.sha256,
                REAL_CATEGORY if row.label == "real" else method,
                tuple(record.faces[selection.face][index].start for index in selection.clip_indices),
                row.dataset,
                row.weight,
                tuple(f"{kind}/{key}" for kind, key in keys.items() if pd.notna(key)),
                selection.face,
                selection.clip_indices,
            )
        )
    return TrainingData(
        store, splits["train"], splits["val"], degrade_randomly, partial(compress_clip, crf=_CALIBRATION_CRF), extract
    )
