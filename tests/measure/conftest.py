import os

import pytest

from gpuenv.cli.main import main


@pytest.fixture
def gpuenv(capsys, monkeypatch, tmp_path):
    """Runs a command as a user with an empty home, and gives its exit code, output and errors."""
    for name in os.environ:
        if name.startswith(("PIP_", "UV_", "GPUENV_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_RETRIES", "0")
    vendors = ["download.pytorch.org", "developer.download.nvidia.com"]
    vendors += ["www.paddlepaddle.org.cn", "paddlepaddle.org.cn"]
    nowhere = (tmp_path / "no-vendor").as_uri()
    monkeypatch.setenv("GPUENV_MIRRORS", " ".join(f"https://{host}={nowhere}" for host in vendors))
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setenv("GPUENV_DATA_DIR", str(tmp_path / "data"))

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return stop.value.code, out, " ".join(err.split())

    return run


@pytest.fixture
def mirror(gpuenv, monkeypatch, request):
    """The user's package index."""
    from support.index_server import IndexServer

    with IndexServer(**getattr(request, "param", {})) as server:
        monkeypatch.delenv("PIP_NO_INDEX")
        monkeypatch.setenv("PIP_INDEX_URL", f"{server.url}/simple/")
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", f"{server.url}/conda/")
        yield server
