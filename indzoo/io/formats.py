"""Telling pictures and videos from other files, and refusing those that are too large."""

from pathlib import Path

from indzoo.errors import InputError

MAX_PIXELS = 150_000_000
DICOM_SUFFIXES = frozenset({".dcm", ".dic", ".dicom", ".diconde"})
IMAGE_SUFFIXES = DICOM_SUFFIXES | {
    *(".avif", ".bmp", ".dib", ".gif", ".j2k", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pbm", ".pcx", ".pgm"),
    *(".png", ".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp"),
}
VIDEO_SUFFIXES = frozenset({
    *(".264", ".265", ".3gp", ".asf", ".avi", ".dav", ".dv", ".flv", ".h264", ".h265", ".hevc", ".m2t", ".m2ts"),
    *(".m2v", ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".nut", ".ogv"),
    *(".ts", ".vob", ".webm", ".wmv", ".y4m"),
})  # fmt: skip
UNREAD_SUFFIXES = frozenset({
    *(".arw", ".braw", ".cine", ".cr2", ".cr3", ".czi", ".dm3", ".dm4", ".dng", ".exr", ".fit", ".fits", ".hdr"),
    *(".heic", ".heif", ".hif", ".his", ".jxl", ".jxr", ".lif", ".mraw", ".nd2", ".nef", ".orf", ".pef", ".pfm"),
    *(".psd", ".r3d", ".raf", ".raw", ".rw2", ".seq", ".ser", ".srw", ".wdp"),
})  # fmt: skip
"""Pictures and films that we make no promise to read. They are tried, so that they fail by name."""
PICTURE_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES | UNREAD_SUFFIXES


def check_pixel_count(height: int, width: int, name: str) -> None:
    if height * width > MAX_PIXELS:
        raise InputError(f"{name} has {height * width:,} pixels, more than the limit of {MAX_PIXELS:,}.")


def has_dicom_signature(start: bytes) -> bool:
    return start[128:132] == b"DICM"


def suffix_of(path: Path) -> str:
    """Returns the suffix in lower case. A DICOM file that a detector named `IM0001` or `1.2.840.7` counts as .dcm."""
    suffix = path.suffix.lower()
    if (suffix and not suffix[1:].isdigit()) or path.name.upper() == "DICOMDIR":
        return suffix
    try:
        if path.is_file():
            with path.open("rb") as file:
                return ".dcm" if has_dicom_signature(file.read(132)) else suffix
    except OSError:
        pass
    return suffix
