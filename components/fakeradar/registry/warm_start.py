"""The parent model that `train.init_from` names. Its training data counts as its child's."""

from pathlib import Path
from typing import Any

import pandas as pd

from fakeradar.common.errors import FakeRadarError
from fakeradar.common.progress import log_message
from fakeradar.evaluation.gate import find_unseen_videos
from fakeradar.inference.starter import PACKAGED_DIRECTORY, STARTER
from fakeradar.models.card import ModelCard
from fakeradar.models.settings import ModelSettings
from fakeradar.registry.footage import find_trained_footage
from fakeradar.registry.provenance import ResolvedModel, read_seen_videos, resolve_model
from fakeradar.registry.transfer import write_export
from fakeradar.training.settings import AUTOMATIC_PARENT
from fakeradar.workspace.deny_list import DenyList
from fakeradar.workspace.dvc import run_dvc
from fakeradar.workspace.git import commit_paths
from fakeradar.workspace.outputs import read_extracted_videos
from fakeradar.workspace.params import Params
from fakeradar.workspace.paths import DENY_LIST, PARENT, Workspace

_ARCHITECTURE_KEYS = ("backbone", "tune", "tuned_blocks", "adapter_width", "normalize")
_COLD_START = " To train without it: fakeradar run -S train.init_from=null"


def starts_from_starter(params: Params) -> bool:
    """Return whether `train.init_from` is auto and `params.model` has the starter's architecture."""
    return (
        params.train.init_from == AUTOMATIC_PARENT
        and params.model.pretrained
        and not _list_differing_keys(ModelCard.load(PACKAGED_DIRECTORY).model, params.model)
    )


def _list_differing_keys(parent: ModelSettings, child: ModelSettings) -> list[str]:
    return [key for key in _ARCHITECTURE_KEYS if getattr(parent, key) != getattr(child, key)]


def resolve_parent(workspace: Workspace) -> ResolvedModel | None:
    """Return the model that `train.init_from` names now, after checking that training may start from it."""
    reference = STARTER if starts_from_starter(workspace.params) else workspace.params.train.init_from
    if not reference or reference == AUTOMATIC_PARENT:
        return None
    directory = workspace.main_root / Path(reference).expanduser()
    try:
        if reference == PARENT and not directory.exists():
            raise FakeRadarError(f"{directory} does not exist. In a clone, run `dvc pull {PARENT}.dvc`.")
        parent = resolve_model(str(directory) if directory.is_dir() else reference, workspace)
    except FakeRadarError as error:
        raise type(error)(f"train.init_from: {error}{_COLD_START}") from error
    parent.require_not_denied(workspace, _COLD_START)
    if keys := _list_differing_keys(parent.card.model, workspace.params.model):
        expected, actual = (getattr(model, keys[0]) for model in (parent.card.model, workspace.params.model))
        raise FakeRadarError(f"train.init_from: model.{keys[0]} is {actual}, but {parent.name} has {expected}.")
    if parent.videos.empty and parent.name != STARTER:
        log_message(f"{parent.name} has no list of its training videos, so leak checks and `forget` cannot cover them")
    check_inherited_leaks(workspace, parent.lineage_directory, parent.name)
    return parent


def get_parent_overrides(parent: ResolvedModel) -> dict[str, Any]:
    """Return the parameters of a workspace that `init --from` creates for `parent`."""
    sections = parent.card.model_dump(mode="json", include={"model", "extract"})
    overrides = {f"{section}.{key}": value for section, values in sections.items() for key, value in values.items()}
    del overrides["extract.revision"]  # a new workspace has no stored clips to stay compatible with
    return overrides | {"train.init_from": STARTER if parent.name == STARTER else PARENT}


def copy_parent(parent: ResolvedModel, source: Workspace | None, target: Workspace) -> None:
    """Export `parent` into `target` under DVC, and pass on the deny list of `source`."""
    if source and (source / DENY_LIST).exists():
        DenyList.load(source).save(target)
    if parent.name != STARTER:
        write_export(parent, target / PARENT, source)
        run_dvc(target.root, "add", PARENT)
    for warning in commit_paths(target.root, [f"{PARENT}.dvc", ".gitignore", DENY_LIST], "Add the parent model"):
        log_message(f"Warning: {warning}")


def check_inherited_leaks(workspace: Workspace, lineage_directory: Path, parent_name: str) -> None:
    """Raise if a held-out video of `workspace` overlaps the videos that `lineage_directory` lists."""
    videos, seen = read_extracted_videos(workspace), read_seen_videos(lineage_directory)
    leaks = []
    for seen_splits, held_out_splits in ((["train"], ["val"]), (["train", "val"], ["test", "gate"])):
        held_out, accepted = videos[videos.split.isin(held_out_splits)], videos[videos.split.isin(seen_splits)]
        # Validation has compared the videos that are still in those splits.
        former = seen[seen.split.isin(seen_splits) & ~seen.sha256.isin(accepted.sha256)]
        copies = find_trained_footage(workspace, lineage_directory, set(former.sha256), set(held_out.sha256))
        rows = held_out[~find_unseen_videos(held_out, former, accepted, copies)]
        allowances = workspace.params.validation.allow
        is_allowed = rows.dataset.isin([each.dataset for each in allowances if each.check == "content"])
        is_allowed |= rows.dataset.isin([each.dataset for each in allowances]) & ~rows.sha256.isin(former.sha256)
        leaks.append(rows[~is_allowed])
    if len(rows := pd.concat(leaks)):
        first = rows.iloc[0]
        raise FakeRadarError(
            f"{len(rows):,} held-out videos overlap the training data of the parent model, {parent_name}, such as "
            f"{first.dataset}: {first.path} ({first.split}). Remove them, or accept them in validate.allow."
            + _COLD_START
        )
