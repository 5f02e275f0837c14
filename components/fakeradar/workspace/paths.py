"""The paths of a workspace."""

import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from dotenv import load_dotenv

from fakeradar.common.errors import FakeRadarError
from fakeradar.common.locks import acquire_lock
from fakeradar.common.proxy import exempt_loopback_from_proxy
from fakeradar.workspace.params import Params, load_params

if TYPE_CHECKING:
    from fakeradar.datasets.manifest import DatasetLocator

TEMPLATE_DIRECTORY = Path(__file__).parent / "template"
# Each lock's holder, as messages describe it, and whether to wait for it.
_LOCKS = {
    "command": ("another run", False),
    "run": ("another run", False),
    "dvc": ("dvc from an earlier run", True),
    "mlflow": ("another write to the MLflow store", True),
    "models": ("another transfer of a model", True),
    "prefect/start": ("another start of Prefect's server", True),
    "registry": ("another change to the registry", True),
}


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def find(cls) -> Workspace:
        if workspace := cls.discover():
            return workspace
        raise FakeRadarError(f"{Path.cwd()} is not in a workspace. Change into one, or make one with `fakeradar init`.")

    @classmethod
    def discover(cls) -> Workspace | None:
        """Return the workspace that contains the current directory, or None."""
        for directory in (Path.cwd(), *Path.cwd().parents):
            if (directory / "dvc.yaml").is_file() and (directory / "params.yaml").is_file():
                return cls(directory)
        return None

    @cached_property
    def params(self) -> Params:
        return load_params(self.root / "params.yaml")

    @property
    def main_root(self) -> Path:
        """The root that owns the stores and caches. `dvc exp run --temp` and `--queue` run in a copy of it."""
        return Path(str(self.root).split(f"{os.sep}.dvc{os.sep}tmp{os.sep}exps{os.sep}")[0])

    @property
    def state_directory(self) -> Path:
        """The unversioned directory of caches, checkpoints and locks."""
        return self.main_root / ".fakeradar"

    @property
    def registry_database(self) -> Path:
        # MLflow's own default, so that plain `mlflow` commands work in the workspace.
        return self.main_root / "mlflow.db"

    @property
    def tracking_uri(self) -> str:
        # SQLAlchemy percent-decodes the path, and ends it at a question mark.
        path = str(self.registry_database).replace("%", "%25").replace("?", "%3F")
        return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{path}"

    @property
    def has_own_registry(self) -> bool:
        """Whether `tracking_uri` refers to this workspace's mlflow.db."""
        path = Path(unquote(self.tracking_uri.removeprefix("sqlite:///")))
        return path.resolve() == self.registry_database.resolve()

    def contains_path(self, path: Path) -> bool:
        """Return whether `path` is inside the workspace after resolving symbolic links."""
        return path.resolve().is_relative_to(self.main_root.resolve())

    @property
    def locator(self) -> DatasetLocator:
        from fakeradar.datasets.manifest import DatasetLocator

        return DatasetLocator(self.main_root, self.state_directory)

    def get_checkpoint_path(self, fingerprint: str) -> Path:
        return self.state_directory / "checkpoints" / f"{fingerprint}.safetensors"

    def acquire_lock(self, name: str) -> AbstractContextManager[int]:
        return acquire_lock(self.state_directory / f"{name}.lock", *_LOCKS[name])

    def acquire_stage_lock(self) -> AbstractContextManager[int]:
        """Serialize stages, which can outlive a killed dvc. Each `dvc exp` copy has its own lock."""
        return acquire_lock(self / ".dvc/tmp/stage.lock", "a stage from an earlier run")

    def __truediv__(self, relative: str) -> Path:
        return self.root / relative


def get_locator(workspace: Workspace | None) -> DatasetLocator:
    """Return a locator for data sets that are named on the command line, relative to the current directory."""
    from platformdirs import user_cache_path

    from fakeradar.datasets.manifest import DatasetLocator

    return DatasetLocator(Path.cwd(), workspace.state_directory if workspace else user_cache_path("fakeradar"))


def configure_environment() -> None:
    """Set unset variables in os.environ from the current workspace's .env, and exempt loopback from any proxy."""
    if workspace := Workspace.discover():
        load_dotenv(workspace.main_root / ".env", interpolate=False)
    exempt_loopback_from_proxy()


# The outputs that dvc.yaml declares.
CODE = "data/code"
MANIFEST = "data/manifest.csv"
CLIPS = "data/clips"
EXTRACTION = "data/extraction.csv"
TRAINING = "data/training.csv"
VALIDATION_REPORT = "reports/validation.json"
FEATURES = "data/features.safetensors"
SUBCLUSTERS = "data/subclusters.safetensors"
OUTLIERS = "data/outliers.safetensors"
MODEL = "model"
HISTORY = "reports/history.csv"
METRICS = "reports/metrics.json"
SCORES = "reports/scores.csv"
CURVES = "reports/curves.csv"
FIGURES = "reports/figures"
# Not a DVC output, since its pages contain timestamps.
DATA_DOCS = "reports/data_docs"
SCAN_REPORT = ".dvc/tmp/scan-report.json"
# Relative to the state directory.
FEATURE_CACHE = "features"
# The model that `init --from` copies, tracked by DVC.
PARENT = "parent"
# The labels that `data add` copies. They name people, so git does not track them.
ADDED_DATASETS = "data/added"
# Tracked by git.
ALIASES = "aliases.json"
DENY_LIST = "forgotten.json"
RECEIPTS = "receipts"
RESTORE_MARKER = "restored.json"
UNCACHED_OUTPUTS = (CODE, METRICS)
