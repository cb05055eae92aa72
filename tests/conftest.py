import socket

import pytest
import torch

import indzoo  # noqa: F401 (it switches ONNX Runtime's telemetry off)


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
