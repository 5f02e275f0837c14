import pytest

from tests.support import run_program

PROGRAM = """
import atexit, sys, tempfile
from fakeradar.cli.main import main

class Collected:
    def __del__(self, write=__import__("os").write):
        write(1, b"torn down")

collected, directory = Collected(), tempfile.TemporaryDirectory(dir=".")
atexit.register(sys.stdout.write, "handler ran;")
main()
"""


@pytest.mark.parametrize(("argument", "code"), [("--version", 0), ("--unknown", 2), ("run", 1)])
def test_a_command_runs_exit_handlers_once_and_skips_teardown_on_success(tmp_path, argument, code):
    output = run_program(
        "python", "-c", PROGRAM, argument, cwd=tmp_path, code=code, env={"PYTHONUNBUFFERED": ""}
    ).stdout
    assert output.count("handler ran;") == 1
    assert ("torn down" in output) == bool(code)
    assert not list(tmp_path.iterdir())
