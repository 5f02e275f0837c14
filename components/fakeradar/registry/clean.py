"""Delete versions, and the data that no remaining version references."""

import re
from collections.abc import Iterator
from pathlib import Path

from fakeradar.common.errors import FakeRadarError
from fakeradar.common.files import remove_path
from fakeradar.registry.alias_file import read_origin_aliases
from fakeradar.registry.lineage import download_lineage
from fakeradar.registry.versions import Registry, lock_registry
from fakeradar.workspace.dvc import run_dvc
from fakeradar.workspace.dvc_store import declare_outputs, get_cache_directory, read_output_hashes
from fakeradar.workspace.paths import ALIASES, CODE, FEATURE_CACHE, RESTORE_MARKER, Workspace


def clean_workspace(
    workspace: Workspace, keep: int | None, drop: list[str], remote: bool, dry_run: bool
) -> Iterator[str]:
    """Yield a line for each deleted item. Aliased versions and the rollback target are always kept."""
    verb = "Would remove" if dry_run else "Removed"
    with workspace.acquire_lock("run"), workspace.acquire_stage_lock(), lock_registry(workspace) as registry:
        if remote:
            _check_remote_ownership(workspace, registry)
        versions = {str(version.version): version for version in registry.list_versions()}
        protected = {*registry.get_aliases().values(), registry.get_rollback_target()}
        named = {str(registry.get_version(reference).version) for reference in drop}
        for number in sorted(named & protected):
            raise FakeRadarError(
                f"Version {number} has an alias, or a rollback would restore it, so nothing was removed. "
                "To erase a person from every version, use `fakeradar forget`."
            )
        dropped = ({*list(versions)[keep:]} if keep is not None else set()).union(named) - protected
        kept_versions = [version for number, version in versions.items() if number not in dropped]
        locks = [download_lineage(version, workspace) / "dvc.lock" for version in kept_versions]
        for number in sorted(dropped, key=int):
            yield delete_version(workspace, registry, number, dry_run)
        yield from _collect_dvc_garbage(workspace, locks, remote, dry_run)
        # Only the checkpoints of registered models are deleted; any other may still be resumed.
        finished = [workspace.get_checkpoint_path(v.tags["fingerprint"]) for v in versions.values()]
        state = workspace.state_directory
        for path in [
            *finished,
            state / FEATURE_CACHE,
            state / "models",
            state / "packaging",
            *state.glob("*/.partial-*"),
        ]:
            if path.exists():
                size = sum(file.stat().st_size for file in [path, *path.rglob("*")])
                if not dry_run:
                    remove_path(path)
                yield f"{verb} {path.relative_to(workspace.main_root)} ({size / 1e6:,.0f} MB)"


def _check_remote_ownership(workspace: Workspace, registry: Registry) -> None:
    """Raise if the DVC remote is known to hold another workspace's versions, which `dvc gc --cloud` would delete."""
    if (workspace / RESTORE_MARKER).exists():
        reason = "this one was created by `fakeradar restore`"
    elif read_origin_aliases(workspace, registry):
        reason = f"{ALIASES} was written from another MLflow store"
    elif not workspace.contains_path(get_cache_directory(workspace)):
        reason = "the DVC cache is outside this one"
    else:
        return
    raise FakeRadarError(
        f"--remote could delete data that another workspace needs, since {reason}. "
        "Run it in the original workspace, or omit --remote."
    )


def delete_version(workspace: Workspace, registry: Registry, number: str, dry_run: bool) -> str:
    """Return the line to report. Local artifacts outside `workspace` may belong to another one, and are kept."""
    model = registry.client.get_logged_model(str(registry.get_version(number).source).removeprefix("models:/"))
    directory = _get_local_directory(model.artifact_location)
    if not dry_run:
        registry.client.delete_model_version(registry.name, number)
        delete_artifacts(workspace, model.artifact_location)
        registry.client.delete_logged_model(model.model_id)
    files = " and its model"
    if directory and not workspace.contains_path(directory):
        files = f", but not its model: {directory.resolve()} is outside the workspace"
    return f"{'Would remove' if dry_run else 'Removed'} version {number}{files}"


def delete_artifacts(workspace: Workspace, location: str, path: str = "") -> None:
    """Delete `path` below the artifact URI `location`, unless that is a local directory outside `workspace`."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    if not (directory := _get_local_directory(location)):
        get_artifact_repository(location).delete_artifacts(path or None)
    elif workspace.contains_path(directory):
        remove_path(directory / path)  # MLflow's delete_artifacts percent-decodes a local path twice


def _get_local_directory(location: str) -> Path | None:
    directory = Path.from_uri(location) if location.startswith("file:") else Path(location)
    return directory if directory.is_absolute() else None


def _collect_dvc_garbage(workspace: Workspace, locks: list[Path], remote: bool, dry_run: bool) -> Iterator[str]:
    """Run `dvc gc`, with the outputs in `locks` protected by temporary .dvc files."""
    if not workspace.contains_path(cache_directory := get_cache_directory(workspace)):
        yield f"Keeping the DVC cache: {cache_directory} is outside the workspace, and others may share it"
        return
    hashes = {md5 for lock in locks for path, md5 in read_output_hashes(lock).items() if path != CODE}
    with declare_outputs(workspace / "kept-versions", hashes):
        options = ["--cloud"] * remote + ["--dry"] * dry_run
        report = run_dvc(workspace.root, "gc", "--workspace", "--all-experiments", "--force", *options)
    for line in report.splitlines():
        if re.match("Removed|No unused", line):
            yield "DVC: " + (line.replace("Removed", "Would remove") if dry_run else line)
