"""Weld pools with their exact outlines, as many kinds of camera see them.

Lengths are shares of the frame's side, so one seed gives the same scene at any size.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from indzoo.geometry import FAR
from indzoo.simulate.canvas import Canvas, bell, inside, turned


class _Weld(NamedTuple):
    """The pool and the plate that it lies on."""

    along: Tensor  # plate coordinates in half-widths of the pool, with travel towards +along
    across: Tensor
    distance: Tensor  # to the outline, as a share of the frame, positive inside
    behind: Tensor  # how far the rear edge has moved on since it passed here, in half-widths
    bead: Tensor  # positive on the bead
    half_width: Tensor
    heading: Tensor
    arc_x: Tensor  # image coordinates from the point that the arc strikes
    arc_y: Tensor


def draw_pools(
    seed: int, count: int, size: int = 384, empty: float = 0.12, device: torch.device | str = "cpu"
) -> tuple[Tensor, Tensor]:
    """Draws frames in [0, 1] and signed distances to the outline (positive inside), both N x 1 x size x size.

    The share `empty` of the frames shows no pool: bare plate, cold bead, an idle torch, glare or nothing at all.
    """
    canvas = Canvas(seed, count, size, size, device)
    molten = 1 - canvas.chance(empty)
    up = -math.pi / 2 + canvas.uniform(-0.35, 0.35) + canvas.chance(0.4) * canvas.uniform(0, 2 * math.pi)
    weld = _lay_out(canvas, up, molten)
    glowing = canvas.chance(0.35)  # lit by its own heat, rather than a dark mirror among lit metal
    image = _solid_metal(canvas, weld, glowing, molten)
    edge_softness = canvas.scale(0.002, 0.012).clamp_min(1 / size)
    image = image.lerp(_liquid(canvas, weld, glowing), inside(weld.distance, edge_softness) * molten)
    image = _wire(canvas, weld, image)
    image = _torch_and_arc(canvas, weld, image, up, lit=molten.maximum(canvas.chance(0.25)))
    image = _through_camera(canvas, _spatter_and_smoke(canvas, weld, image), blank=(1 - molten) * canvas.chance(0.2))
    return image, torch.where(molten > 0, (weld.distance * size).clamp(-FAR, FAR), -FAR)


def _lay_out(c: Canvas, up: Tensor, molten: Tensor) -> _Weld:
    front, rear = c.uniform(0.7, 1.4), c.scale(0.9, 3.2)
    half_length = torch.where(c.chance(0.6) > 0, c.uniform(0.22, 0.44), c.scale(0.08, 0.3))
    half_width = (2 * half_length / (front + rear)).clamp(max=0.36)
    heading = torch.where(
        c.chance(0.5) > 0, c.uniform(-0.15, 0.15) + c.uniform(0, 4).floor() * math.pi / 2, c.uniform(0, 7)
    )
    tilt = 1 - c.chance(0.5) * c.uniform(0, 0.45)  # a side view shortens the plate towards the torch
    room = 0.52 - half_length
    x, y = c.x / c.width - room * c.uniform(-0.8, 0.8), c.y / c.height - room * c.uniform(-0.8, 0.8)

    far, sideways = turned(x, y, up)
    along, across = turned(far / tilt / half_width, sideways / half_width, heading - up)
    along = along - (rear - front) / 2
    across = across + c.uniform(-0.03, 0.03) * along * along.clamp(-4, 4) + c.uniform(0, 0.035) * c.wander(along * 0.8)

    # The outline is a superellipse with a front and a rear half, leaning and wavy as a humped bead makes it look.
    side = across.clamp(-1.2, 1.2)
    lean = c.chance(0.7) * c.uniform(-0.7, 0.7) * side + c.uniform(0, 0.12) * c.wander(side * 1.4)
    ahead = along + lean
    blunt, full = c.uniform(1.5, 2.5), c.uniform(1.6, 2.8)
    reach = torch.where(ahead > 0, (ahead / front).abs() ** c.uniform(1.8, 3), (ahead / rear).abs() ** blunt)
    notch_at = c.uniform(-0.5, 0.5)
    notch = (
        c.chance(0.25)
        * c.uniform(0.1, 0.4)
        * bell((across - notch_at) / c.uniform(0.15, 0.4))
        * inside(ahead - 0.3, 0.6)
    )
    level = (
        1
        - (reach + across.abs() ** full + 1e-6).sqrt()
        - notch
        + c.uniform(0, 0.015) * c.texture(along * 3, across * 3)
    )
    slope_y, slope_x = torch.gradient(level, dim=(2, 3))
    distance = level / (slope_x.hypot(slope_y) * c.width).clamp_min(0.25 / half_length)

    behind = -ahead - rear * (1 - across.abs() ** full).clamp_min(0) ** (1 / blunt)
    laid = inside(-ahead, 0.2).maximum((1 - molten) * c.chance(0.6))  # a cold bead may run right through the frame
    bead = inside(1 + c.uniform(0, 0.06) - across.abs(), c.scale(0.02, 0.15)) * laid * c.chance(0.92)

    arc_far, arc_side = turned((rear - front) / 2 + c.uniform(-0.4, 0.5), c.uniform(-0.35, 0.35), up - heading)
    arc_x, arc_y = turned(arc_far * tilt * half_width, arc_side * half_width, -up)
    return _Weld(along, across, distance, behind, bead, half_width, heading, arc_x=x - arc_x, arc_y=y - arc_y)


def _solid_metal(c: Canvas, weld: _Weld, glowing: Tensor, molten: Tensor) -> Tensor:
    along, across, outside = weld.along, weld.across, (-weld.distance / weld.half_width).clamp_min(0)
    fineness = c.scale(50, 220) * weld.half_width
    speckle = c.texture(along * fineness, across * fineness)
    brush_u, brush_v = turned(along, across, c.chance(0.5) * c.uniform(0, math.pi))
    marks = c.texture(brush_u * c.scale(0.5, 8), brush_v * c.scale(8, 40))
    plate = c.scale(0.015, 0.4) * (c.uniform(0, 0.5) * c.clouds(4) + c.uniform(0, 0.2) * marks).exp()
    plate = plate * (1 + c.uniform(0, 0.25) * speckle)
    stains = inside(c.clouds(40) - c.uniform(1.6, 4), 0.8)
    plate = plate + stains * c.uniform(-0.5, 2) * plate.mean((2, 3), keepdim=True)
    seam = bell((across - c.uniform(-0.3, 0.3)) / c.scale(0.02, 0.4)) * inside(along, 0.3) * c.chance(0.4)
    plate = plate * (1 + seam * c.uniform(-0.9, 0.7))

    # The arc frosts a band around the weld, which catches the light in patches.
    beside = torch.where(along < 0, (across.abs() - 1).clamp_min(0).minimum(outside), outside).lerp(
        across.abs(), 1 - molten
    )
    patches = inside(c.clouds(5) + c.uniform(-0.8, 1), 1.5)
    frost = bell(beside / c.scale(0.05, 0.7)) * patches * c.chance(0.7) * c.scale(0.04, 0.4)
    plate = plate + frost * (1 + c.uniform(0.05, 0.3) * speckle)

    # Ripples are earlier rear edges, frozen.
    phase = (weld.behind + c.uniform(0, 0.02) * c.texture(along * 4, across * 6)) * c.scale(25, 130) * weld.half_width
    ripples = (phase * math.pi + c.wander(phase * 0.4)).sin().lerp(c.wander(phase), c.uniform())
    shine = c.clouds(5)
    ripples = ripples * c.uniform(0.1, 0.8) * inside(shine + c.uniform(0, 1.5), 2)
    lighting = (
        c.uniform(0, 0.5) * shine
        + c.uniform(-0.5, 0.5) * across.clamp(-1, 1)
        + c.uniform(0, 0.2) * c.wander(across * 4)
    )
    bead = c.scale(0.07, 0.55) * (1 - 0.6 * glowing) * (lighting + ripples + c.uniform(0.03, 0.35) * speckle).exp()
    heat = glowing * molten * c.uniform(0, 0.4) * (-weld.behind.clamp(0, 20) / c.scale(0.3, 3)).exp()
    bead = bead + heat * (1 + 0.4 * ripples)
    bead = bead * (1 - c.chance(0.4) * c.uniform(0, 0.7) * bell(outside / c.scale(0.03, 0.25)) * molten)  # still mushy
    return plate.lerp(bead, weld.bead)


def _liquid(c: Canvas, weld: _Weld, glowing: Tensor) -> Tensor:
    along, across, depth = weld.along, weld.across, (weld.distance / weld.half_width).clamp_min(0)
    level = c.scale(0.015, 0.22).lerp(c.uniform(0.4, 1.1), glowing)
    swell = c.texture(along * c.scale(0.6, 2), across * c.scale(1, 3))
    pool = level * (c.uniform(0.05, 0.4) * (1 - 0.6 * glowing) * swell + c.uniform(0, 0.2) * along.clamp(-3, 1)).exp()
    rim = bell(depth / c.scale(0.02, 0.2)) * inside(c.clouds(5) + c.uniform(-0.5, 1), 1.5)
    pool = pool + rim * c.chance(0.5) * c.uniform(-0.6, 0.6) * level.clamp_min(0.15)
    pool = pool + c.chance(0.25) * c.uniform(0, 0.25) * level * (depth * c.uniform(15, 45) + 2 * swell).sin()  # waves

    # Oxide is drawn out into threads, mostly at the rear; slag floats in islands; the surface mirrors the lights.
    swirl = c.texture(along * c.scale(2, 6) + swell, across * c.scale(3, 9) - swell)
    grit = c.clouds(110)
    where = inside(c.clouds(7) - c.uniform(0, 1.5) - 0.4 * along.clamp(-2, 1), 1)
    pool = pool + bell(swirl / c.uniform(0.1, 0.3)) * where * (1 + 0.6 * grit) * c.chance(0.7) * c.scale(0.04, 0.45)
    islands = (
        c.texture(along * c.scale(2.5, 6), across * c.scale(3, 8))
        + 0.15 * grit
        + c.uniform(0, 1.2) * bell(depth / 0.08)
    )
    pool = pool.lerp(c.scale(0.15, 0.9) * (1 + 0.2 * grit), inside(islands - c.uniform(1.7, 3.2), 0.2))
    pool = pool + inside(swell + 0.3 * swirl - c.uniform(1.2, 3.5), c.scale(0.2, 1.5)) * c.scale(0.05, 0.9)
    keyhole = inside(c.uniform(0.1, 0.45) - weld.arc_x.hypot(weld.arc_y) / weld.half_width, c.scale(0.03, 0.3))
    return pool.lerp(c.chance(0.6) * 1.3, keyhole * c.chance(0.15))


def _rod(c: Canvas, length: Tensor, side: Tensor, radius: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the look and the cover of a shiny rod that ends at `length` 0."""
    around = side / radius.clamp_min(1e-3)
    streak = bell((around - c.uniform(-0.8, 0.8)) / c.uniform(0.15, 0.6)) * (1 + 0.5 * c.wander(length * 25))
    look = (c.scale(0.02, 0.3) + streak * c.scale(0.05, 1.0)) * (1 + c.uniform(0, 0.3) * c.clouds(90))
    return look, inside((radius - side.abs()).minimum(length), c.scale(0.003, 0.015))


def _wire(c: Canvas, weld: _Weld, image: Tensor) -> Tensor:
    length, side = turned(weld.arc_x, weld.arc_y, weld.heading + c.uniform(-0.9, 0.9))
    length, side = length - weld.half_width * c.uniform(0.1, 1), side - weld.half_width * c.uniform(-0.4, 0.4)
    radius, fed = weld.half_width * c.uniform(0.06, 0.22), c.chance(0.55)
    look, cover = _rod(c, length, side, radius)
    image = image.lerp(look, cover * fed)
    drop = length.hypot(side) / (radius * c.uniform(1.2, 2.6))
    look = c.scale(0.03, 0.3) * (0.5 * c.clouds(24)).exp()
    return image.lerp(look, inside(1 - drop, 0.1) * fed * c.chance(0.5))


def _torch_and_arc(c: Canvas, weld: _Weld, image: Tensor, up: Tensor, lit: Tensor) -> Tensor:
    height, side = (v / weld.half_width for v in turned(weld.arc_x, weld.arc_y, up))
    gap, seen = c.uniform(0.2, 1.6), c.chance(0.75)  # a coaxial or laser view shows no electrode
    radius = ((height - gap) * c.uniform(0.2, 0.6) + c.uniform(0, 0.08)).minimum(c.uniform(0.1, 0.45))
    look, cover = _rod(c, (height - gap) * weld.half_width, side * weld.half_width, radius * weld.half_width)
    image = image.lerp(look + lit * c.uniform(0, 0.9) * bell((height - gap) / 0.5), cover * seen)
    nozzle = height - gap - c.uniform(0.4, 1.5) - c.uniform(0, 0.2) * side * side
    look, cover = _rod(c, nozzle * weld.half_width, side * weld.half_width, c.uniform(0.8, 2) * weld.half_width)
    image = image.lerp(0.5 * look, cover * seen * c.chance(0.35))

    # The arc is a bell from the tip down to the pool, inside a wide glare.
    rise = (height / gap).clamp(0, 1) * seen
    girth = c.uniform(0.3, 1.0) * (1 - c.uniform(0.2, 0.75) * rise * rise)
    beyond = (height - gap * seen * c.uniform(0.5, 0.9)).clamp_min(0) / c.uniform(0.2, 0.45)
    arc = bell(side / girth, beyond, height.clamp(max=0) / c.uniform(0.2, 0.7)) ** c.uniform(0.8, 1.8)
    power = lit * c.chance(0.85) * c.scale(0.3, 1.5)
    glare = c.uniform(0, 0.3) / (1 + (side * side + (height - 0.3 * gap) ** 2) / c.scale(0.3, 3))
    image = image + power * glare
    return image.lerp(power, arc * (power > 0) * c.uniform(0.6, 1)).maximum(image * (1 - 0.5 * arc))


def _spatter_and_smoke(c: Canvas, weld: _Weld, image: Tensor) -> Tensor:
    for _ in range(3):  # glints, with the rays that a lens gives them
        dx, dy = (offset - weld.half_width * c.uniform(-1.3, 1.3) for offset in (weld.arc_x, weld.arc_y))
        rays = 1 + 0.4 * (torch.atan2(dy, dx) * 9).sin()
        image = image + c.chance(0.3) * 1.5 / (1 + (dx * dx + dy * dy) / (c.scale(0.002, 0.012) * rays) ** 2)
    flight, bearing = weld.arc_x.hypot(weld.arc_y), torch.atan2(weld.arc_y, weld.arc_x)
    sparks = inside(c.texture(flight * c.scale(5, 90), bearing * c.uniform(15, 40)) - c.uniform(2, 3), 0.5)
    image = image + sparks * c.chance(0.35) * c.uniform(0.2, 1.2)
    smoke = inside(c.clouds(4) + 0.4 * c.clouds(12) - c.uniform(-0.5, 1), 3) * c.chance(0.35) * c.uniform(0.1, 0.7)
    return image.lerp(c.uniform(0.05, 0.6), smoke)


def _through_camera(c: Canvas, image: Tensor, blank: Tensor) -> Tensor:
    from_middle = (c.x / c.width).hypot(c.y / c.height)
    image = image * c.scale(0.55, 1.7) * (1 - c.uniform(0, 1.2) * from_middle**2) + c.uniform(0, 0.22) ** 2
    image = image.lerp(c.uniform(-0.3, 1.3), blank).clamp(1e-4, 2) ** c.scale(0.65, 1.4)
    image = c.blurred(image, (c.scale(0.3, 1.6) * c.width / 384).clamp(0.3, 2.5))
    noise = c.scale(0.002, 0.04) + blank * c.chance(0.4) * c.uniform(0, 0.3)
    image = image + c.grain() * noise * (image + 0.1).sqrt()
    image = c.compressed(image.clamp(0, 1), c.scale(0.001, 0.06))
    return (image.clamp(0, 1) * 255).round() / 255
