"""What video containers say of their own length. FFmpeg reads most cut-off files to their end without an error."""

import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

_ASF_FILE_PROPERTIES = uuid.UUID("8cabdca1-a947-11cf-8ee4-00c00c205365").bytes_le
_MATROSKA_SEGMENT = 0x08538067
_LONGEST_OGG_PAGE = 65307


def is_incomplete(path: Path, container: str) -> bool:
    """Says whether a file is shorter than it claims, or has holes. `container` is FFmpeg's name for its format."""
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(4096)
        if "mp4" in container:
            return any(end > size for kind, end in mp4_boxes(file) if kind in (b"mdat", b"moof", b"moov"))
        if "matroska" in container:
            return _matroska_end(file, size) > size
        if container == "ogg":
            file.seek(max(0, size - _LONGEST_OGG_PAGE))
            return not _is_closing_ogg_page(file.read().rpartition(b"OggS\0")[2])
    if container == "avi":
        return size < int.from_bytes(start[4:8], "little") < 2**32 - 1  # a recorder that can't seek leaves all ones
    if container == "asf" and (place := start.find(_ASF_FILE_PROPERTIES)) >= 0:
        is_broadcast = start[place + 88 : place + 89] == b"\1"
        return not is_broadcast and size < int.from_bytes(start[place + 40 : place + 48], "little")
    if container == "mpegts":
        for packet, sync in ((188, 0), (192, 4), (204, 0)):
            if set(start[sync::packet]) == {0x47}:
                first_bytes = np.memmap(path, np.uint8, "r")[sync::packet]
                return size % packet != 0 or bool((first_bytes != 0x47).any())
    return False


def _matroska_end(file: BinaryIO, size: int) -> int:
    """Returns where the last element claims to end. Elements whose length a killed recorder left open are entered."""

    def read_number() -> int | None:
        first = file.read(1) or b"\x80"
        width = 9 - first[0].bit_length()  # the first set bit tells how many bytes the number takes
        left_open = 2 ** (7 * width) - 1
        value = int.from_bytes(first + file.read(width - 1)) & left_open
        return None if value == left_open else value

    place = 0
    while place < size:
        file.seek(place)
        kind, length = read_number(), read_number()
        place = file.tell() + (length or 0)
        if kind == _MATROSKA_SEGMENT and length:
            break
    return place


def _is_closing_ogg_page(page: bytes) -> bool:
    """Says whether a page, given without its signature, is whole and flagged as the end of its stream."""
    if len(page) < 22:
        return False
    segments = page[22 : 22 + page[21]]
    return bool(page[0] & 4) and len(page) >= 22 + page[21] + sum(segments)


def mp4_boxes(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Yields the kind of each top-level box, and where it claims to end."""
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
