"""The `fakeradar` command."""

import atexit
import os
import signal
import sys
from typing import Annotated

from typer import Exit, Option, Typer

import fakeradar
from fakeradar.cli import data, evaluate, flows, forget, models, monitoring, predict, serve
from fakeradar.common.errors import FakeRadarError, format_error, sanitize_text

app = Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

for command in (
    *(data.init, flows.run, predict.predict, flows.ui, data.scan, flows.schedule, flows.study, serve.serve),
    *(evaluate.evaluate, models.models, models.promote, models.rollback, models.export, models.restore, models.clean),
    *(evaluate.compare, evaluate.calibrate, monitoring.drift, monitoring.review, forget.forget),
):
    app.command()(command)
app.command("import")(models.import_model)
data_commands = Typer(no_args_is_help=True, rich_markup_mode=None, help="Change the workspace's data sets.")
data_commands.command("add")(data.add_data)
app.add_typer(data_commands, name="data")
app.command(hidden=True)(data.step)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(fakeradar.__version__)
        raise Exit


@app.callback()
def _parse_global_options(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Train, evaluate and promote a deepfake video detector, and keep it current."""
    from fakeradar.workspace.paths import configure_environment

    configure_environment()


def main() -> None:
    # Unwind on SIGTERM too, so that servers and workers are stopped and half-written files removed.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    try:
        app()
    except SystemExit as request:
        if request.code == 0:
            atexit.register(_exit_without_teardown)
        raise
    except (FakeRadarError, OSError) as error:
        if os.environ.get("FAKERADAR_TRACEBACK"):
            raise
        sys.exit(f"Error: {sanitize_text(format_error(error))}")


def _exit_without_teardown() -> None:
    """Run the other exit handlers, then skip freeing torch's, MLflow's and Prefect's objects, which takes seconds."""
    atexit.unregister(_exit_without_teardown)
    atexit._run_exitfuncs()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    os._exit(0)
