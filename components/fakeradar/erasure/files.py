"""Erase denied videos from logs, queues, tables, reports and caches."""

import io
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import pandas as pd
from markupsafe import escape

from fakeradar.common.errors import FakeRadarError
from fakeradar.common.files import remove_path, write_atomically
from fakeradar.common.locks import lock_file
from fakeradar.datasets.spreadsheet import read_rows
from fakeradar.erasure.detection import contains_denied_video, is_denied_file, walk_workspace
from fakeradar.inference.prediction_files import COLUMNS as PREDICTION_COLUMNS
from fakeradar.models.card import CARD_FILE, ModelCard
from fakeradar.monitoring.prediction_log import RECORD_PREFIX
from fakeradar.monitoring.queue import FORMAT_COLUMN
from fakeradar.registry.provenance import read_seen_videos
from fakeradar.rendering.pages import REPORT_TITLE
from fakeradar.rendering.tables import write_table
from fakeradar.video.frame_directory import hash_video, is_video
from fakeradar.workspace.deny_list import DenyList
from fakeradar.workspace.paths import ADDED_DATASETS, DATA_DOCS, FEATURE_CACHE, SCAN_REPORT, Workspace
from fakeradar.workspace.written_files import list_written_files

# Commands rebuild these. Their content cannot be attributed to a video, so they are deleted whole.
_DERIVED_PATHS = ("studies", "dvc_plots", DATA_DOCS, SCAN_REPORT, ".dvc/tmp/spool", ".dvc/tmp/exps")
_DERIVED_STATE = ("cells", "checkpoints", FEATURE_CACHE, "models", "packaging", "frame-hashes.sqlite")
_DOWNLOAD_DIRECTORIES = ("s3", "demo")
_HEAD_BYTES = 4096


def erase_from_files(workspace: Workspace, deny_list: DenyList, names: set[str], dry_run: bool) -> Iterator[str]:
    """Yield each erased item. `names` are the videos' file names, by which older reports are recognized."""
    indexed = {path for kind in ("log", "queue", "table", "report") for path in list_written_files(workspace, kind)}
    stores = [workspace / ".dvc", workspace / "mlruns", workspace.state_directory]
    local = {path.resolve() for path in walk_workspace(workspace) if not any(map(path.is_relative_to, stores))}
    journals = {journal for path in indexed if (journal := path.with_name(f"{path.name}.unfinished")).exists()}
    for path in sorted(indexed | local | journals):
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if head.startswith(RECORD_PREFIX) or path.suffix == ".unfinished":
            if count := _erase_lines(path, deny_list, dry_run):
                yield f"{count:,} records of {path}"
        elif f"<title>{REPORT_TITLE}".encode() in head and head.lstrip().lower().startswith(b"<!doctype html"):
            text = path.read_text(errors="replace")
            if is_denied_file(path, deny_list) or any(escape(name) in text for name in names):
                if not dry_run:
                    path.unlink()
                yield f"the report {path}"
        elif (path in indexed or _is_own_table(workspace, path, head)) and (
            count := _erase_rows(workspace, path, deny_list, dry_run)
        ):
            yield f"{count:,} rows of {path}"
    downloads = [path for name in _DOWNLOAD_DIRECTORIES for path in (workspace.state_directory / name).rglob("*")]
    for path in downloads:
        if is_video(path) and hash_video(path) in deny_list.videos:
            if not dry_run:
                remove_path(path)
            yield f"the downloaded video {path}"


def erase_caches(workspace: Workspace, deny_list: DenyList, dry_run: bool) -> Iterator[str]:
    paths = [*(workspace / name for name in _DERIVED_PATHS), *(workspace.state_directory / n for n in _DERIVED_STATE)]
    paths += {path for file in walk_workspace(workspace) for path in (file, *file.parents) if _is_partial(path)}
    for path in paths:
        if path.exists():
            if not dry_run:
                remove_path(path.resolve())
            yield str(path)
    if (path := workspace.locator.hash_cache).exists() and not dry_run:
        with closing(sqlite3.connect(path, timeout=60, autocommit=True)) as database:
            database.executemany("DELETE FROM hashes WHERE sha256 = ?", [(sha256,) for sha256 in deny_list.videos])
            database.execute("VACUUM")


def is_denied_model(directory: Path, deny_list: DenyList) -> bool:
    with suppress(FakeRadarError):  # another program's model.json
        if ModelCard.load(directory).fingerprint in deny_list.models:
            return True
    return bool(deny_list.match_rows(read_seen_videos(directory)).any())


def list_denied_models(workspace: Workspace, deny_list: DenyList) -> list[Path]:
    """Return the model directories in `workspace` that have seen a denied video."""
    directories = [path.parent for path in walk_workspace(workspace) if path.name == CARD_FILE]
    return [directory for directory in directories if is_denied_model(directory, deny_list)]


def _is_partial(path: Path) -> bool:
    """Return whether `path` was left by `write_atomically` in a killed process."""
    return path.name.startswith(".partial-")


def _is_own_table(workspace: Workspace, path: Path, head: bytes) -> bool:
    """Return whether FakeRadar wrote the table at `path`. Users' manifests are only read."""
    header = head.partition(b"\n")[0].decode(errors="replace")
    has_own_columns = FORMAT_COLUMN in header or all(column in header for column in PREDICTION_COLUMNS)
    return path.suffix == ".csv" and (has_own_columns or path.parent == (workspace / ADDED_DATASETS).resolve())


def _erase_lines(path: Path, deny_list: DenyList, dry_run: bool) -> int:
    """Erase by the hash in each line's text, which also covers a truncated record."""
    with lock_file(path):
        lines = path.read_bytes().splitlines(keepends=True)
        kept = [line for line in lines if not contains_denied_video(io.BytesIO(line), deny_list)]
        if len(kept) < len(lines) and not dry_run:
            with write_atomically(path) as temporary_path:
                temporary_path.touch(path.stat().st_mode)
                temporary_path.write_bytes(b"".join(kept))
    return len(lines) - len(kept)


def _erase_rows(workspace: Workspace, path: Path, deny_list: DenyList, dry_run: bool) -> int:
    if not path.stat().st_size:
        return 0
    with lock_file(path):
        table = pd.DataFrame([row for _, row in read_rows(path, ["path"])], dtype=str)
        if table.empty:
            return 0
        # A prediction's path is relative to the directory in which `predict` ran.
        roots = (path.parent, workspace.root, Path.cwd())
        hashes = [
            row.get("sha256") or next((hash_video(r / row["path"]) for r in roots if is_video(r / row["path"])), "")
            for row in table.to_dict("records")
        ]
        is_denied = deny_list.match_rows(table.assign(sha256=hashes, dataset=path.stem))
        if is_denied.any() and not dry_run:
            write_table(path, table[~is_denied])
    return int(is_denied.sum())
