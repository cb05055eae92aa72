"""The fixtures that all tests share."""

import socket
import sys

import pytest
import torch

import indzoo  # noqa: F401 (it switches ONNX Runtime's telemetry off)
from indzoo.cli import main
from indzoo.weights.catalogue import SHIPPED


@pytest.fixture(autouse=True)
def seeded_and_offline(monkeypatch, tmp_path):
    """Every test runs in a folder of its own, and fails if it looks up another computer."""
    look_up = socket.getaddrinfo

    def local_only(host, *args, **kwargs):
        assert host in (None, "localhost", "127.0.0.1"), f"network call to {host}"
        return look_up(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", local_only)
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    untouched = torch.utils.data.DataLoader.__init__
    yield
    assert torch.utils.data.DataLoader.__init__ is untouched, "an error in a loader's hook left Lightning's patch on"


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs a command, and gives its exit code or error message, and what it printed."""

    def run(command):
        monkeypatch.setattr("indzoo.cli.commands.keep_freed_memory", lambda **_: None)  # it would outlast the test
        monkeypatch.setattr(sys, "argv", ["indzoo", *command.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().out

    return run


@pytest.fixture(autouse=True)
def wear_by_name(request, monkeypatch):
    """A test of every model finds a fitted ToolWear by its name, as it does the shipped ones."""
    if hasattr(request.node, "callspec") and request.node.callspec.params.get("name") == "tool-wear":
        from zoo import wear_weights

        monkeypatch.setitem(SHIPPED, "tool-wear", wear_weights())
