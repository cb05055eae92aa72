"""A checksum that a file carries inside itself: the SHA-256 of its bytes, with zeros in the checksum's place."""

import hashlib
import zipfile
from pathlib import Path

from indzoo.errors import InputError

BLANK = "sha256:" + "0" * 64


def add_checksum(data: bytes) -> bytes:
    """Returns the file's bytes, with their checksum where they hold BLANK."""
    return data.replace(BLANK.encode(), _checksum(data).encode(), 1)


def is_intact(data: bytes, checksum: str) -> bool:
    return _checksum(data.replace(checksum.encode(), BLANK.encode(), 1)) == checksum


def check_archive(path: Path) -> None:
    """Raises if a checkpoint's ZIP checksums don't match. PyTorch writes them, but never compares them."""
    if not zipfile.is_zipfile(path):
        return  # loading it will say what it is instead
    try:
        with zipfile.ZipFile(path) as archive:
            sound = archive.testzip() is None
    except zipfile.BadZipFile, ValueError, NotImplementedError:
        sound = False
    if not sound:
        raise damaged(path)


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged: its contents have changed since it was saved. Copy it again.")


def _checksum(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()
