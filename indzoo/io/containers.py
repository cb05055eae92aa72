"""What video containers say of their own length. FFmpeg reads most cut-off files to their end without an error."""

import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_ASF_FILE_PROPERTIES = uuid.UUID("8cabdca1-a947-11cf-8ee4-00c00c205365").bytes_le
_MATROSKA_SEGMENT = bytes.fromhex("18538067")


def is_cut_off(path: Path, container: str) -> bool:
    """Whether a file, in the container that FFmpeg calls so, is shorter than it says."""
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(4096)
        if "mp4" in container:
            return any(end > size for kind, end in mp4_boxes(file) if kind in (b"mdat", b"moof", b"moov"))
    if container == "avi":
        return size < int.from_bytes(start[4:8], "little") < 2**32 - 1  # a recorder that can't seek leaves all ones
    if container == "asf" and (place := start.find(_ASF_FILE_PROPERTIES)) >= 0:
        is_broadcast = start[place + 88 : place + 89] == b"\1"
        return not is_broadcast and size < int.from_bytes(start[place + 40 : place + 48], "little")
    if "matroska" in container and (place := start.find(_MATROSKA_SEGMENT) + 4) >= 4:
        width = 9 - start[place].bit_length()  # the first set bit tells how many bytes the length takes
        unknown = 2 ** (7 * width) - 1
        length = int.from_bytes(start[place : place + width]) & unknown
        return length != unknown and size < place + width + length
    if container == "mpegts":
        for packet, sync in ((188, 0), (192, 4), (204, 0)):
            if set(start[sync::packet]) == {0x47}:
                return size % packet != 0
    return False


def mp4_boxes(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """The kind of each top-level box, and where it claims to end."""
    size, place = file.seek(0, os.SEEK_END), 0
    while place + 8 <= size:
        file.seek(place)
        header = file.read(16)
        length = int.from_bytes(header[:4])
        length = int.from_bytes(header[8:]) if length == 1 else length
        if length < 8:  # 0 means the rest of the file
            return
        place += length
        yield header[4:8], place
