"""The services of infra/compose.yaml, started natively: PostgreSQL, SeaweedFS, MLflow and Prefect."""

import json
import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from glob import glob
from pathlib import Path

import boto3
import httpx
import numpy as np
import pytest

from fakeradar.common.errors import FakeRadarError, TransientError
from fakeradar.common.files import hash_file
from fakeradar.datasets.s3 import sync_prefix
from fakeradar.registry.register import register_model
from fakeradar.registry.versions import open_registry
from fakeradar.rendering.tables import read_table
from fakeradar.workspace.dvc import get_subprocess_environment, run_dvc
from fakeradar.workspace.paths import FEATURE_CACHE, TEMPLATE_DIRECTORY, Workspace
from fakeradar_flows.servers import find_free_port, run_server
from tests.support import (
    build_command,
    invoke_cli,
    kill_process_tree,
    make_dataset,
    make_workspace,
    require_program,
    run_cli,
    run_program,
    run_stages,
    set_params,
    wait_until,
)

pytestmark = pytest.mark.slow

INFRA = Path(__file__).parents[2] / "infra"
PASSWORD = secrets.token_hex(12)


def run_compose_config(**variables):
    arguments = [
        require_program("docker-compose"),
        "--file",
        INFRA / "compose.yaml",
        "--env-file",
        os.devnull,
        "--profile",
        "worker",
    ]
    return subprocess.run(
        [*arguments, "config", "--format", "json"], env=os.environ | variables, capture_output=True, text=True
    )


def test_the_compose_file_is_valid_pinned_on_loopback_and_has_no_default_password():
    assert "set it in infra/.env" in run_compose_config().stderr
    services = json.loads(run_compose_config(POSTGRES_PASSWORD="a", S3_ACCESS_KEY="b", S3_SECRET_KEY="c").stdout)[
        "services"
    ]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    assert all(service["image"].split(":")[1][0].isdigit() for service in services.values())
    assert {name for name, service in services.items() if "healthcheck" not in service} == {"bucket"}
    assert [name for name, service in services.items() if "build" in service] == ["bucket"]


def test_the_image_context_holds_the_targets_of_the_templates_symlinks():
    targets = {f"!{path.resolve().relative_to(INFRA.resolve().parent)}" for path in TEMPLATE_DIRECTORY.iterdir()}
    assert {"!dvc.yaml"} <= targets <= {*(INFRA / "Dockerfile.dockerignore").read_text().splitlines()}


def test_the_compose_worker_has_a_user_name_and_reads_the_data_at_the_hosts_path():
    configuration = run_compose_config(
        POSTGRES_PASSWORD="a", S3_ACCESS_KEY="b", S3_SECRET_KEY="c", DATA_DIRECTORY="/srv/videos"
    )
    worker = json.loads(configuration.stdout)["services"]["worker"]
    mounts = [(volume["source"], volume["target"], volume.get("read_only")) for volume in worker["volumes"]]
    assert ("/srv/videos", "/srv/videos", True) in mounts
    assert worker["environment"]["USER"]
    python_version = (INFRA.parent / ".python-version").read_text().strip()
    assert f"FROM python:{python_version}." in (INFRA / "Dockerfile").read_text()


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    directory, port = tmp_path_factory.mktemp("s3"), find_free_port()
    ports = [
        f"-{part}.port{kind}={find_free_port()}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
    ]
    server = [
        require_program("weed"),
        "server",
        f"-dir={directory}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=64",
    ]
    gateway = ["-volume.max=40", "-s3", f"-s3.port={port}", f"-s3.port.grpc={find_free_port()}", "-s3.port.iceberg=0"]
    with (
        run_server([*server, *ports, *gateway], f"http://127.0.0.1:{port}/healthz", directory / "log"),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        for _ in range(2):
            run_program("python", INFRA / "create_bucket.py", "fakeradar")
        yield boto3.client("s3")


@pytest.fixture(scope="module")
def postgres():
    programs = Path(require_program("initdb", os.pathsep.join(glob("/usr/lib/postgresql/*/bin")))).resolve().parent
    user, port = "nobody" if os.geteuid() == 0 else None, find_free_port()  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "password").write_text(PASSWORD)
        if user:
            shutil.chown(directory, user)

        def run_postgres_tool(program, *arguments, **options):
            subprocess.run(
                [programs / program, *arguments],
                user=user,
                cwd=directory,
                check=True,
                stdout=subprocess.DEVNULL,
                **options,
            )

        run_postgres_tool(
            "initdb",
            "data",
            "--username=fakeradar",
            "--pwfile=password",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--no-sync",
        )
        run_postgres_tool(
            "pg_ctl", "start", "--pgdata=data", "--log=log", f"--options=-h 127.0.0.1 -p {port} -k {directory} -F"
        )
        try:
            address = f"fakeradar:{PASSWORD}@127.0.0.1:{port}"
            run_postgres_tool("psql", f"postgresql://{address}/postgres", input=(INFRA / "databases.sql").read_bytes())
            yield address
        finally:
            run_postgres_tool("pg_ctl", "stop", "--pgdata=data", "--mode=immediate")


@pytest.fixture
def servers(s3, postgres, tmp_path, monkeypatch):
    """Returns Prefect's API address."""
    mlflow, prefect = (f"http://127.0.0.1:{find_free_port()}" for _ in range(2))
    variables = {
        "MLFLOW_BACKEND_STORE_URI": f"postgresql://{postgres}/mlflow",
        "MLFLOW_ARTIFACTS_DESTINATION": "s3://fakeradar/mlflow",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"postgresql+asyncpg://{postgres}/prefect",
        "PREFECT_HOME": str(tmp_path / "prefect-home"),
        "PREFECT_UI_ENABLED": "false",
    }
    with ExitStack() as stack:
        for arguments, url, health in (
            (["mlflow", "server", "--workers", "1"], mlflow, "health"),
            (["prefect", "server", "start"], prefect, "api/health"),
        ):
            start = build_command(*arguments, "--host", "127.0.0.1", "--port", url.rsplit(":", 1)[1])
            stack.enter_context(run_server(start, f"{url}/{health}", tmp_path / f"{arguments[0]}.log", variables))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow)
        monkeypatch.setenv("PREFECT_API_URL", f"{prefect}/api")
        yield f"{prefect}/api"


def upload_directory(s3, directory):
    for path in directory.rglob("*.*"):
        s3.upload_file(str(path), "fakeradar", f"videos/{path.relative_to(directory)}")


def test_sync_pages_resumes_and_fetches_only_what_changed(s3, tmp_path, monkeypatch):
    for index in range(1005):
        s3.put_object(Bucket="fakeradar", Key=f"many/{index}", Body=b"a")
    s3.put_object(Bucket="fakeradar", Key="many-more/0", Body=b"a")
    assert [sync_prefix("s3://fakeradar/many", tmp_path) for _ in range(2)] == [1005, 0]
    s3.put_object(Bucket="fakeradar", Key="many/1", Body=b"b")
    s3.delete_object(Bucket="fakeradar", Key="many/2")
    (tmp_path / "files/3").rename(tmp_path / "files/.partial-3")
    assert sync_prefix("s3://fakeradar/many", tmp_path) == 2
    assert ((tmp_path / "files/1").read_text(), len(os.listdir(tmp_path / "files"))) == ("b", 1004)
    with pytest.raises(FakeRadarError, match="NoSuchBucket") as refused:
        sync_prefix("s3://absent/x", tmp_path)
    assert not isinstance(refused.value, TransientError)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setattr(boto3, "DEFAULT_SESSION", None)
    with pytest.raises(TransientError):
        sync_prefix("s3://fakeradar/many", tmp_path)


def test_unattended_retraining_on_shared_servers(s3, servers, webhook_requests, tmp_path, monkeypatch, request):
    client = httpx.Client()
    request.addfinalizer(client.close)

    def list_summaries():
        return [
            artifact["data"]
            for artifact in client.post(f"{servers}/artifacts/filter", json={"sort": "CREATED_DESC"}).json()
            if artifact["key"] == "fakeradar-summary"
        ]

    def get_aliases():
        with open_registry(workspace) as registry:
            return registry.get_aliases()

    directory = make_dataset(tmp_path / "videos")
    upload_directory(s3, directory)
    workspace = make_workspace(tmp_path / "w", "s3://fakeradar/videos")
    root = workspace.root
    monkeypatch.chdir(root)
    run_program("dvc", "remote", "add", "--default", "store", "s3://fakeradar/dvc", cwd=root)

    # The schedule's first run promotes, and the next does nothing. test_recovery.py covers the cron trigger.
    with (tmp_path / "schedule.log").open("w") as log:
        arguments = build_command("fakeradar", "schedule", "--cron", "0 0 29 2 *")
        schedule = subprocess.Popen(arguments, cwd=root, stdout=log, stderr=log, env=get_subprocess_environment())
    try:
        [deployment] = wait_until(lambda: client.post(f"{servers}/deployments/filter").json(), interval=1)
        for summary_count in (1, 2):
            client.post(f"{servers}/deployments/{deployment['id']}/create_flow_run", json={}).raise_for_status()
            wait_until(lambda: len(list_summaries()) == summary_count, timeout=600, interval=2)  # noqa: B023
    finally:
        kill_process_tree(schedule)
    assert "Version 1 passed" in list_summaries()[-1]
    assert "Nothing new" in list_summaries()[-2]
    assert "Stages run: scan\n" in list_summaries()[-2]
    assert get_aliases() == {"staging": "1"}
    first_lock, first_clips = (workspace / "dvc.lock").read_text(), sorted(os.listdir(workspace / "data/clips"))
    invoke_cli("promote", "1", "--to", "production")

    # New videos in the bucket cause a retrain.
    upload_directory(s3, make_dataset(directory, ["train"] * 2, first=20))
    second = run_cli("run", cwd=root)
    assert "Decoding 6 of 51" in second.stderr
    assert get_aliases() == {"staging": "2", "production": "1"}
    subprocess.run(["git", "clone", "-q", ".", tmp_path / "clone"], cwd=root, check=True)
    second_lock = (workspace / "dvc.lock").read_text()
    scores = read_table(workspace / "reports/scores.csv", numbers=["score"])

    # A model trained on shuffled labels is refused.
    table = read_table(directory / "manifest.csv")
    training = table.index[table.split == "train"]
    table.loc[training, ["label", "method"]] = table.loc[np.roll(training, 1), ["label", "method"]].to_numpy()
    s3.put_object(Bucket="fakeradar", Key="videos/manifest.csv", Body=table.to_csv(index=False))
    assert "Version 3 was refused.\n  FAILED: " in run_cli("run", cwd=root).stdout
    assert "did not pass the gate" in run_cli("promote", "3", "--to", "production", cwd=root, code=1).stderr

    # A failure that will not pass is not retried.
    s3.put_object(Bucket="fakeradar", Key="videos/manifest.csv", Body=b"path,label\na.mp4,unsure\n")
    assert run_cli("run", cwd=root, code=1).stderr.count("== scan") == 1
    assert [message["event"] for message in webhook_requests] == ["promoted", "promoted", "refused", "failed"]

    invoke_cli("promote", "2", "--to", "production")
    assert get_aliases() == {"staging": "2", "production": "2"}
    invoke_cli("rollback")
    assert get_aliases() == {"staging": "2", "production": "1"}
    assert "rolled back" in invoke_cli("models")

    # Cleaning frees version 3's data only, and version 1 comes back from the remote.
    def count_remote_objects():
        return s3.list_objects_v2(Bucket="fakeradar", Prefix="dvc/")["KeyCount"]

    (workspace / "dvc.lock").write_text(second_lock)
    before = count_remote_objects()
    assert "Would remove version 3" in invoke_cli("clean", "--keep", "0", "--remote", "--dry-run")
    assert count_remote_objects() == before
    run_cli("clean", "--keep", "0", "--remote", cwd=root)
    assert count_remote_objects() < before
    shutil.rmtree(workspace / ".dvc/cache")
    run_cli("restore", "1", tmp_path / "restored", cwd=root)
    assert (tmp_path / "restored/dvc.lock").read_text() == first_lock
    assert sorted(os.listdir(tmp_path / "restored/data/clips")) == first_clips

    # A clone that has no source videos pulls, scores with the same model, and retrains from the clips.
    clone = set_params(Workspace(tmp_path / "clone"), {"data.train": [f"videos={tmp_path}/absent"], "train.seed": 1})
    run_program("dvc", "pull", cwd=clone.root)
    result = json.loads(
        run_cli("predict", directory / scores.path[0], "--model", "staging", "--json", cwd=clone.root).stdout
    )
    assert result["score"] == pytest.approx(scores.score[0], abs=1e-5)
    retrained = run_cli("run", cwd=clone.root)
    assert "is absent" in retrained.stdout
    assert "is absent" in webhook_requests[-1]["warnings"][0]
    assert "== extract" not in retrained.stderr
    assert "against version 2 (@staging)" in retrained.stdout

    logs = (
        "".join(httpx.post(f"{servers}/{kind}/filter").text for kind in ("logs", "artifacts"))
        + (tmp_path / "schedule.log").read_text()
    )
    stored = (
        b"".join(path.read_bytes() for path in clone.state_directory.glob("models/**/*.*"))
        + (workspace / "params.yaml").read_bytes()
    )
    for secret in (
        PASSWORD,
        os.environ["FAKERADAR_WEBHOOK_URL"].rpartition("/")[2],
        os.environ["AWS_SECRET_ACCESS_KEY"],
    ):
        assert secret not in logs + second.stderr
        assert secret.encode() not in stored


def test_forget_erases_from_the_bucket_and_the_mlflow_server(s3, servers, tmp_path, monkeypatch):
    directory = make_dataset(tmp_path / "videos", ["train", "train", "train", "val", "val", "test"], first=500)
    erased_hash = hash_file(directory / "real/500.mp4").encode()
    workspace = make_workspace(tmp_path / "w", directory, {"registry.name": "erasure"})
    monkeypatch.chdir(workspace.root)
    run_dvc(workspace.root, "remote", "add", "--default", "store", "s3://fakeradar/erasure")
    run_stages(workspace)
    run_dvc(workspace.root, "commit", "--force")
    run_dvc(workspace.root, "push")
    register_model(workspace)

    def count_copies():
        keys = [
            item.key
            for item in boto3.resource("s3").Bucket("fakeradar").objects.all()
            if not item.key.startswith("many")
        ]
        return sum(erased_hash in s3.get_object(Bucket="fakeradar", Key=key)["Body"].read() for key in keys)

    initial_count = count_copies()
    assert any((workspace.state_directory / FEATURE_CACHE).iterdir())
    assert "Removed erasure version 1" in invoke_cli("forget", "500")
    assert count_copies() == 0 < initial_count
    assert not (workspace.state_directory / FEATURE_CACHE).exists()
