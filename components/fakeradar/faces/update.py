"""Update a clip store, decoding only the videos that it lacks."""

import os
from contextlib import closing
from pathlib import Path

from fakeradar.common.files import remove_path
from fakeradar.common.progress import log_message, track_progress
from fakeradar.faces.pool import ExtractionPool
from fakeradar.faces.records import Extracted, Extraction
from fakeradar.faces.settings import REVISION, ExtractSettings
from fakeradar.faces.store import ClipStore
from fakeradar.faces.weights import load_detector_weights
from fakeradar.video.frame_directory import hash_video
from fakeradar.video.hints import get_hints

VIDEOS_PER_SHARD = 64


def update_clip_store(
    store: ClipStore, spool: Path, paths: dict[str, str], settings: ExtractSettings
) -> dict[str, Extraction]:
    """Extract the videos in `paths` (SHA-256 to file) that `store` lacks. Return the transient failures.

    Results are buffered in `spool` until their shard is full, so a kill loses only the pool's prefetched videos.
    """
    spooled = ClipStore(spool, settings.key)
    for clips in (store, spooled):
        stored = (sha256 for sha256 in paths if sha256 in clips)
        if outdated := {
            sha256 for sha256 in stored if _is_outdated(clips.read_record(sha256), paths[sha256], settings)
        }:
            clips.retain_videos(paths.keys() - outdated)
    missing = sorted(sha256 for sha256 in paths if sha256 not in store)
    pending = [sha256 for sha256 in missing if sha256 not in spooled]
    log_message(f"Decoding {len(pending):,} of {len(paths):,} videos")
    failures = {}
    with closing(ExtractionPool(settings, load_detector_weights(settings.detector) if pending else b"")) as pool:
        results, pending_set = (
            track_progress(pool.map(paths[sha256] for sha256 in pending), "Extracting", len(pending)),
            set(pending),
        )
        for start in range(0, len(missing), VIDEOS_PER_SHARD):
            videos = missing[start : start + VIDEOS_PER_SHARD]
            for sha256 in filter(pending_set.__contains__, videos):
                record, faces = next(results)
                if record.retry:
                    failures[sha256] = record
                elif error := _verify_content(paths[sha256], sha256):
                    failures[sha256] = Extraction(error=error, retry=True)
                else:
                    spooled.add(sha256, Extracted(record, faces))
            store.copy_from(spooled, [sha256 for sha256 in videos if sha256 in spooled])
            spooled.retain_videos(set(missing[start + VIDEOS_PER_SHARD :]))
    remove_path(spool)
    return failures


def _is_outdated(record: Extraction, path: str, settings: ExtractSettings) -> bool:
    """Return whether `record` was extracted with other hints than those of `path`, and can be extracted again."""
    hints = get_hints(path)
    # Extracting again would change the crops of an earlier revision.
    needs_reference = len(record.faces) > 1 and settings.revision == REVISION
    has_other_reference = needs_reference and record.reference_sha256 != hints.reference_sha256
    if record.error or not (record.is_face_crop != hints.is_face_crop or has_other_reference):
        return False
    return os.path.exists(path) and os.path.exists(hints.reference_path or path)


def _verify_content(path: str, expected_sha256: str) -> str:
    """Return an error message unless the file at `path` still has `expected_sha256`."""
    try:
        return "" if hash_video(path) == expected_sha256 else "the file changed after it was scanned"
    except OSError as error:
        return f"the file could not be read: {error.strerror}"
