import shlex
from importlib.resources import files

import pytest
from PIL import Image
from typer.testing import CliRunner

from rewarp.cli.app import app


@pytest.fixture
def rewarp(tmp_path, monkeypatch):
    """Runs a command in an empty folder, and checks its exit status. Further arguments are passed as they are."""
    monkeypatch.chdir(tmp_path)

    def run(line, *arguments, status=0):
        result = CliRunner().invoke(app, [*shlex.split(line), *arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


@pytest.fixture(scope="session")
def photo():
    """A real photograph of 151 x 101 pixels."""
    with (files("skimage") / "data" / "astronaut.png").open("rb") as file:
        return Image.open(file).crop((140, 60, 291, 161))
