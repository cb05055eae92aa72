"""The one place where pixels are read, scaled and written."""

from indzoo.images.pixels import Picture, swap_red_and_blue, to_bytes, to_display, to_float, to_grey
from indzoo.images.reading import ImageLike, name_of, read_image, read_labels, read_picture
from indzoo.images.writing import write_image
from indzoo.io.formats import MAX_PIXELS

__all__ = [
    "MAX_PIXELS",
    "ImageLike",
    "Picture",
    "name_of",
    "read_image",
    "read_labels",
    "read_picture",
    "swap_red_and_blue",
    "to_bytes",
    "to_display",
    "to_float",
    "to_grey",
    "write_image",
]
