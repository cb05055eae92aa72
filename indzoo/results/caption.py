"""A line of text in the corner of a picture."""

import cv2
import numpy as np

from indzoo.results.legend import Colour

_WIDEST_LETTER = 20  # pixels, at a zoom of 1


def draw_caption(picture: np.ndarray, text: str, colour: Colour, zoom: float, thickness: int) -> None:
    """Into 8-bit RGB, on a darkened strip so that it can be read over glare. It shrinks to fit."""
    zoom = min(zoom, picture.shape[1] / (_WIDEST_LETTER * len(text)))
    (width, _), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, zoom, thickness)
    left, baseline = round(15 * zoom), round(40 * zoom)
    picture[round(10 * zoom) : round(52 * zoom), left // 2 : width + 2 * left] //= 3
    cv2.putText(picture, text, (left, baseline), cv2.FONT_HERSHEY_SIMPLEX, zoom, colour, thickness, cv2.LINE_AA)
