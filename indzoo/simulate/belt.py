"""Tyre X-rays with their true cord layers and defect masks. Lengths are in pixels; the tyre runs down the image."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from indzoo.defects import KINDS
from indzoo.simulate.canvas import Canvas, inside, turned
from indzoo.simulate.cords import Ply, draw_ply

CORD_DARKNESS = 0.75  # a true layer shows every cord equally dark, however well it stops X-rays


class Tyres(NamedTuple):
    scans: Tensor
    """N x 1 x H x W in [0, 1]."""
    layers: Tensor
    """N x 3 x H x W: carcass, rising and falling belt; 1 between the cords."""
    defects: Tensor
    """N x 3 x H x W: 1 on a defect of that layer. Foreign matter counts to the carcass."""
    leans: Tensor
    """N x 3: each layer's mean angle from the vertical in radians, positive for cords like /."""
    phases: Tensor
    """N x 3 x H x W: each layer's cords lie at whole numbers, so its slope is their exact pitch and angle."""
    kinds: Tensor
    """N x 3 x H x W integers: on a defect, its kind's place in KINDS."""


def draw_tyres(
    seed: int,
    count: int,
    size: int = 256,
    flawed: float = 0.3,
    belt_only: bool = False,
    device: torch.device | str = "cpu",
    hardest: float = 0.0,
) -> Tyres:
    """Draws square views of tyres: belt, belt edge, sidewall or bead. Each layer is `flawed` with that probability.

    The share `hardest` have dense belts, and mostly a strip of nearly their pitch, whose beats pass for carcass.
    """
    c = Canvas(seed, count, size, size, device)
    hard = (torch.linspace(0, 1, count, device=device) > 1 - hardest).float().view(-1, 1, 1, 1)
    x = c.x + c.uniform(0, 4) * c.wander(c.y / c.scale(60, 300))  # edges never run quite straight

    # Half the tyres are like the real scans: a squeezed belt of fine, steep cords.
    squeezed = c.chance(0.5 + hard)
    lean = (c.uniform(15, 70).lerp(c.uniform(6, 22), squeezed)).deg2rad()
    pitch = c.scale(3.5, 16).lerp(c.uniform(3, 4.3), squeezed)
    leans = [side * (lean * c.uniform(0.75, 1.25)).clamp(math.radians(5), math.radians(70)) for side in (1, -1)]

    view = c.uniform() * (not belt_only) * (1 - 0.28 * hard)
    in_sidewall, at_bead = (view > 0.72).float(), (view > 0.84).float()
    half_width = size / 2 + c.uniform(80, 300)
    middle = (view > 0.22) * c.sign() * (half_width + size * c.uniform(-0.4, 0.35))
    into_belt = half_width - (x - middle).abs() - 1e4 * in_sidewall
    past_bead = c.sign() * x + c.uniform(-0.3 * size, 180) - 1e4 * (1 - at_bead)
    bundle_from, air_from = c.uniform(20, 130), c.uniform(160, 220)
    open_share = 1 - _shadows(c, not belt_only).maximum(inside(past_bead - bundle_from, c.scale(2, 30)))

    # The carcass may slope as far as it can without passing for a belt.
    slope = c.uniform(0.1, 1) * (math.pi / 2 - 1.25 * lean).clamp(0.15, 1.2) * 0.2
    bend = c.scale(50, 300)
    sag = slope * bend * c.wander(c.x / bend) * 0.6
    sag = sag + c.uniform(0, 1.5) * (1 - 0.8 * hard) * c.clouds(size // 50 + 2)
    # Over the shoulder the carcass swings aside, and it straightens again under the belt.
    shoulder, swing = c.uniform(12, 45), c.sign() * c.uniform(0.1, 0.5) * c.chance(0.7) * squeezed
    sag = sag + swing * shoulder * ((into_belt - c.uniform(-25, 25)) / shoulder).tanh().sub(1) * (1 - in_sidewall)
    tilt = math.pi / 2 + slope * c.uniform(-0.4, 0.4)
    carcass_pitch = c.scale(4, 16).lerp(c.uniform(5.5, 9), squeezed)
    carcass = draw_ply(c, tilt, carcass_pitch, sag, c.uniform(0.25, 0.55), flawed)
    plies = [_mask_ply(carcass, open_share, open_share * inside(-past_bead))]
    # Towards its edges the belt curves away from the scanner, and its cords crowd together.
    squeeze = (
        ((x - middle) / half_width).clamp(-1, 1)
        * c.chance(0.6)
        * c.uniform(0, 14)
        * (-into_belt.clamp(0, 400) / c.uniform(50, 90)).exp()
    )
    for ply_lean in leans:
        there = inside(into_belt - c.uniform(0, 40), 1.5) * open_share
        plies.append(_mask_ply(_belt_ply(c, ply_lean, pitch * c.uniform(1, 1.15), flawed, squeeze), there, there))

    # Further plies belong to the layer that leans their way. At the bead, one of them is the crumpled chafer.
    further = []
    chafer = c.chance(0.5)
    for side, at_chafer in ((1, at_bead * chafer), (-1, at_bead * (1 - chafer))):
        ply_lean = side * (lean * c.uniform(0.6, 2.2)).clamp(0.09, 1.22).lerp(c.uniform(0.6, 1.3), at_bead)
        ply_pitch = (pitch * c.uniform(1, 1.6)).lerp(c.uniform(5, 14), at_bead)
        crumple = at_bead * (c.uniform(0, 2.5) * c.clouds(size // 25 + 2) + c.uniform(0, 12) * c.wander(c.x / 50))
        cover = _belt_ply(c, ply_lean, ply_pitch, 0, squeeze + crumple).cover
        there = inside(into_belt - c.uniform(-10, 130), 1.5) * c.chance(0.3) + inside(past_bead, 3) * at_chafer
        further.append(cover * there * open_share * c.uniform(0.4, 1))

    # Two kinds of cord are in no layer: strips wound straight round the belt's edges, and the carcass's turn-up.
    stray_lean = c.uniform(-0.03, 0.03).lerp(math.pi / 2 + c.uniform(-0.35, 0.35), at_bead)
    strip_pitch = pitch * c.scale(0.85, 1.35).lerp(torch.full_like(hard, 1.08), 0.6 * hard)
    stray_pitch = strip_pitch.lerp(carcass_pitch * c.uniform(0.9, 1.1), at_bead)
    into_strip = into_belt - c.uniform(10, 60)
    strip = inside(into_strip.minimum(c.uniform(25, 80) - into_strip), 2) * c.chance(0.25 + 0.6 * squeezed)
    stray = _belt_ply(c, stray_lean, stray_pitch, 0, 0).cover * (strip + inside(past_bead - c.uniform(-30, 60), 3))
    stray = 1 - (1 - stray) * (1 - strip * c.uniform(0, 0.4))  # a strip is often wound twice, in thick rubber

    matter, matter_mask = _foreign_matter(c, flawed / 3)
    matter = matter * open_share
    # Where dense belts cross, their beats can be plainer than the carcass under them, and as far apart as its cords.
    dense = squeezed * c.chance(0.6 + hard)
    belt_opacity = c.uniform(0.45, 0.95).lerp(c.uniform(0.75, 1), dense)
    carcass_opacity = c.uniform(0.4, 0.85).lerp(c.uniform(0.3, 0.6), dense)
    opacities = [carcass_opacity, *((belt_opacity * c.uniform(0.85, 1.15)).clamp(max=1) for _ in leans)]
    passed = 1 - matter
    for cover in (*further, stray):
        passed = passed * (1 - cover * belt_opacity)
    for ply, opacity in zip(plies, opacities, strict=True):
        passed = passed * (1 - ply.cover * opacity)
    passed = passed * _rubber(c, into_belt) * open_share * (1 - c.uniform(0, 0.75) * inside(past_bead + 40, 120))
    passed = passed + _air(c, past_bead - air_from)

    layers = [1 - CORD_DARKNESS * ply.cover for ply in plies]
    layers[0] = layers[0] * (1 - matter)
    for place, cover in enumerate(further, 1):
        layers[place] = layers[place] * (1 - CORD_DARKNESS * cover)
    matter_mask = matter_mask * open_share * inside(-past_bead)
    defects = [plies[0].flaw.maximum(matter_mask), plies[1].flaw, plies[2].flaw]
    kinds = [ply.kind.expand_as(matter_mask) for ply in plies]
    kinds[0] = kinds[0].masked_fill(matter_mask > 0.5, KINDS.index("foreign_matter"))
    softness = c.uniform(0.25, 0.6)
    return Tyres(
        scans=_through_detector(c, c.blurred(passed, softness + dense * c.uniform(0, 0.25)), passed),
        layers=torch.cat([c.blurred(layer, softness) for layer in layers], 1),
        defects=(torch.cat(defects, 1) > 0.5).float(),
        leans=torch.cat([tilt, *leans], 1)[..., 0, 0],
        phases=torch.cat([ply.phase for ply in plies], 1),
        kinds=torch.cat(kinds, 1).long(),
    )


def _mask_ply(ply: Ply, cords: Tensor, flaws: Tensor) -> Ply:
    return ply._replace(cover=ply.cover * cords, flaw=ply.flaw * flaws)


def _belt_ply(c: Canvas, lean: Tensor, pitch: Tensor, flawed: float, shift: Tensor | float) -> Ply:
    # The tyre's curve squeezes columns together, which bends the cords and changes their pitch.
    bend = c.scale(80, 300)
    curve = c.uniform(0, 0.05) * bend * c.wander(c.x / bend) * lean.cos()
    waves = c.uniform(0, 1.2) * c.clouds(c.height // 90 + 2)
    return draw_ply(c, lean, pitch, curve + waves + shift, c.uniform(0.35, 0.68), flawed)


def _shadows(c: Canvas, wanted: bool) -> Tensor:
    """Draws the dark bands between a scanner's panels, with a soft or a hard edge."""
    past = c.sign() * c.x - c.width * c.uniform(0, 0.45)
    return inside(past.minimum(c.scale(20, 400) - past), c.scale(1, 25)) * c.chance(0.2 * wanted)


def _air(c: Canvas, outside: Tensor) -> Tensor:
    """Draws the brightness beside the tyre, with the ticks and lettering of a ruler."""
    lettering = inside(0.25 - c.clouds(c.height // 5 + 2).abs(), 0.1) * (c.wander(c.y / 16) > 0.7)
    ticks = (c.y + c.uniform(0, 99)) % c.uniform(30, 120) < 1.5
    ruler = outside - c.uniform(10, 40)
    ink = (lettering + ticks + (ruler < 1.5)).clamp(max=1) * (ruler > 0) * c.chance(0.6)
    return inside(outside, c.scale(2, 10)) * c.uniform(1, 2.5) * (1 - ink)


def _foreign_matter(c: Canvas, probability: float) -> tuple[Tensor, Tensor]:
    x, y = c.x - c.width * c.uniform(-0.45, 0.45), c.y - c.height * c.uniform(-0.45, 0.45)
    along, across = turned(x, y, c.uniform(0, math.pi))
    half_length, half_width = c.scale(5, 22), c.scale(2, 7)
    square = (half_length - along.abs()).minimum(half_width - across.abs())
    depth = square.lerp((1 - (along / half_length).hypot(across / half_width)) * half_width, c.chance(0.5))
    there = c.chance(probability)
    return inside(depth, 1.5) * c.uniform(0.45, 0.9) * there, inside(depth + 3) * there


def _rubber(c: Canvas, into_belt: Tensor) -> Tensor:
    """Returns the share of the X-rays that tread blocks, grooves and the wall's thickness let through."""
    size = c.scale(20, 90)
    blocks = inside(c.texture(c.x / size, c.y / (size * c.scale(0.6, 3))) + c.uniform(-0.7, 0.7), c.scale(0.1, 1.5))
    zigzag = c.x + c.uniform(0, 14) * (c.y / c.scale(8, 30) + c.uniform(0, 6)).sin()
    grooves = inside(c.wander(zigzag / c.scale(20, 70)) - 0.6, c.scale(0.2, 1))
    on_tread = inside(into_belt + c.uniform(0, 120), 40).clamp_min(c.chance(0.3) * 0.5)
    thickness = c.uniform(0, 0.4) * c.wander(c.x / c.scale(60, 300)) + c.uniform(0, 0.05) * c.clouds(c.height // 40 + 2)
    tread = on_tread * (c.uniform(0, 0.5) * (blocks - 0.5) + c.uniform(0, 0.6) * (grooves - 0.2))
    lifted = c.uniform(0, 0.5) * inside(into_belt, 60)  # scanners even out the belt's darkness
    return (thickness + tread + lifted).exp()


def _through_detector(c: Canvas, passed: Tensor, sharp: Tensor) -> Tensor:
    scatter = c.uniform(0, 0.12) * c.blurred(sharp, torch.full_like(c.uniform(), 2.5))
    columns = c.grain(1, c.width)
    gain = 1 + c.scale(0.002, 0.03) * columns - (columns > 2.5) * c.uniform(0, 0.3)  # with a few weak columns
    gain = gain * (1 + c.uniform(0, 0.04) * c.wander(c.x / 16).sign())
    floor = c.uniform(0.005, 0.14)
    signal = (passed + scatter) * gain * c.uniform(0.25, 0.75)
    image = (floor + signal).clamp_min(1e-4) ** c.scale(0.75, 1.25)
    image = image + c.grain() * c.scale(0.003, 0.025) * (signal.clamp_min(0) + 0.1).sqrt()
    return (c.compressed(image.clamp(0, 1), c.scale(0.0005, 0.015)).clamp(0, 1) * 255).round() / 255
