"""The command line's entry point. Prefect reads its settings on import, so flows are imported after they are set."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fakeradar.common.errors import FakeRadarError
from fakeradar.workspace.paths import Workspace
from fakeradar_flows.servers import ensure_mlflow_server, ensure_prefect_api, ensure_prefect_server
from fakeradar_flows.summary import Summary

# Modules that every flow imports later, on first use.
_LAZY_IMPORTS = ("prefect.flow_engine", "dvc.repo", "mlflow.store.tracking.sqlalchemy_store")


def launch_retraining(workspace: Workspace) -> Summary:
    # The flow takes the run lock only after the server has started, so reject a concurrent command first.
    with workspace.acquire_lock("command"), ensure_prefect_api(workspace, ["fakeradar_flows.retrain", *_LAZY_IMPORTS]):
        from fakeradar_flows.retrain import retrain

        result = retrain(str(workspace.root))
    if not isinstance(result, Summary):
        raise FakeRadarError("Another run is in progress in this workspace. Retry later.")
    return result


def update_outputs(workspace: Workspace) -> None:
    """Pull the absent and outdated outputs, as a run does first. Starts no server."""
    from fakeradar_flows.pipeline import Pipeline

    Pipeline(workspace).update_outputs()


def launch_study(workspace: Workspace, *study_arguments: Any) -> str:
    with workspace.acquire_lock("command"), ensure_prefect_api(workspace, ["fakeradar_flows.study", *_LAZY_IMPORTS]):
        from fakeradar_flows.study import run_study

        return run_study(str(workspace.root), *study_arguments)


def launch_schedule(workspace: Workspace, cron: str, timezone: str, port: int) -> None:
    with ensure_prefect_server(workspace, port):
        from fakeradar_flows.schedule import serve_schedule

        serve_schedule(workspace, cron, timezone)


def cancel_schedule(workspace: Workspace) -> bool:
    with ensure_prefect_api(workspace):
        from fakeradar_flows.schedule import remove_schedule

        return remove_schedule(workspace)


@contextmanager
def serve_uis(workspace: Workspace, mlflow_port: int, prefect_port: int) -> Iterator[tuple[str, str]]:
    """Yield the URLs of MLflow's and Prefect's UIs."""
    with ensure_mlflow_server(workspace, mlflow_port) as url, ensure_prefect_server(workspace, prefect_port) as api_url:
        yield url, api_url.removesuffix("/api")
