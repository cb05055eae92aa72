"""One ply of steel cords, with at most one flaw: a gap, or missing, bent, crossed, loose or overlapping cords."""

from typing import NamedTuple

import torch
from torch import Tensor

from indzoo.defects import KINDS
from indzoo.simulate.canvas import Canvas, bell, inside, turned

_FLAWS = 6  # a missing cord is drawn otherwise than a gap, but is of that kind


class Ply(NamedTuple):
    cover: Tensor
    """0 between the cords and 1 on them."""
    flaw: Tensor
    phase: Tensor
    """A field whose whole numbers are the cords."""
    kind: Tensor
    """The kind of its flaw, as a place in KINDS."""


def draw_ply(c: Canvas, lean: Tensor, pitch: Tensor, shift: Tensor, fill: Tensor, flawed: float) -> Ply:
    """Draws cords `lean` radians from the vertical, moved sideways by `shift` pixels, that cover the share `fill`."""
    across, along = turned(c.x, c.y, lean)
    phase = (across + shift) / pitch + c.uniform()  # cords lie at whole numbers
    phase = phase + c.uniform(0, 0.25) * c.wander(phase / 9) + c.uniform(0, 0.06) * c.wander(phase / 1.5)
    radius, softness = (fill * pitch / 2).clamp_min(0.6), (pitch * c.uniform(0.15, 0.5)).clamp_min(1.1)
    # Real cords differ a little in darkness, from one to the next and along their twist.
    darkness = 1 - c.uniform(0, 0.07) * (1.5 + c.texture(phase, along / c.scale(4, 60))).clamp(0, 3)

    def cord(offset: Tensor) -> Tensor:
        edge = inside(radius - offset.abs() * pitch, softness * 1.3)
        return edge * edge * (3 - 2 * edge) * darkness

    def cords(at: Tensor) -> Tensor:
        return cord(at - at.round())

    if not flawed:
        return Ply(cords(phase), torch.zeros_like(phase), phase, torch.zeros_like(pitch))

    # Coordinates from the flaw's centre: `row` in cords, `run` in pixels along them.
    spot = (c.uniform(0.05, 0.95) * c.height).long() * c.width + (c.uniform(0.05, 0.95) * c.width).long()

    def from_spot(field: Tensor) -> Tensor:
        return field - field.flatten(1).gather(1, spot.flatten(1)).view_as(spot).round()

    row, run = from_spot(phase), from_spot(along)
    kind = torch.where(c.chance(flawed) > 0, (c.uniform(0, _FLAWS + 1).floor() - 1).clamp_min(0), -1)  # gaps twice
    gap, missing, bent, crossed, loose, overlap = ((kind == k).float() for k in range(_FLAWS))
    half_length = c.scale(25, 200) + 2 * pitch + c.chance(0.35) * 1e4
    stretch = inside(half_length - run.abs(), 0.8 * half_length.clamp(max=100))
    margin = 3 / pitch

    opening = gap * c.scale(0.55, 2.5) * stretch / 2  # the cords on either side are pushed apart
    side = row - 0.5
    pushed = opening * (-(side.abs() - opening).clamp_min(0) / c.scale(6, 60)).exp()
    at = 0.5 + side.sign() * (side.abs() - pushed).clamp_min(0)
    flaw = (opening > 0.18) * inside(opening + 0.5 + margin / 2 - side.abs(), 0.01)

    bump = bell(run / (pitch * c.uniform(1, 2.5) + 6), row / c.uniform(3, 6))
    at = at + bent * bump * c.sign() * c.uniform(0.8, 1.8)
    flaw = flaw + bent * (bump > 0.3)

    patch = bell(run / (pitch * c.uniform(2, 5) + 15), row / c.uniform(2, 4))
    slack = loose * patch * c.uniform(0.4, 0.7)
    at = at + slack * (run / (pitch + 3) * c.uniform(0.5, 1) + row * c.uniform(0.5, 1.2)).sin()
    flaw = flaw + loose * (patch > 0.3)

    lost = 1 + c.chance(0.3)
    gone = (at > -0.5) * (at < lost - 0.5) * inside(half_length - run.abs(), 2) * missing
    flaw = flaw + missing * (run.abs() < half_length) * ((row - (lost - 1) / 2).abs() < lost / 2 + margin)

    # A crossed cord leaves its place and runs over its neighbours.
    span = pitch * c.uniform(3, 8) + 12
    away = bell(run / span)
    stray = row - c.sign() * c.uniform(1.3, 2.6) * away
    gone = gone + crossed * (row.abs() < 0.5)
    flaw = flaw + crossed * (away > 0.2) * (row.abs().minimum(stray.abs()) < 1 + margin)

    lapped = c.uniform(1, 3).floor()
    second = row + c.uniform(0.3, 0.7)
    lap = overlap * (second.abs() < lapped + 0.5) * inside(half_length - run.abs(), 2)
    flaw = flaw + overlap * (run.abs() < half_length) * (second.abs() < lapped + margin)

    cover = cords(at) * (1 - gone) * (1 - inside(pushed - side.abs(), 0.2) * (opening > 0.05))
    extra = crossed * cord(stray) + lap * cords(second)
    named = {"gap": gap + missing, "bent": bent, "crossed": crossed, "loose": loose, "overlap": overlap}
    place = torch.stack([KINDS.index(name) * chosen for name, chosen in named.items()]).sum(0)
    return Ply((cover + extra - cover * extra).clamp(0, 1), flaw.clamp(0, 1), phase, place)
