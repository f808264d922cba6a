"""Chooses how to look at a frame: the mix of its colour channels, and the gamma, that show the plate best."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from platevision.core.arrays import Array
from platevision.edge.gauge.outlines import Lighting, Outline, brighter_than, enhance, find_outlines
from platevision.edge.gauge.parameters import PARAMETERS as P
from platevision.edge.gauge.picture import Picture, median

_3X3, _7X7 = np.ones((3, 3), np.uint8), np.ones((7, 7), np.uint8)


@dataclass(frozen=True, eq=False)
class Look:
    """What one mix of a frame's channels shows."""

    picture: Picture  # with that mix
    lighting: Lighting
    outlines: list[Outline]  # largest first
    cell_px: float
    edge_level: float = 0.0  # of the largest: the least level just inside, along its best three quarters
    edge_contrast: float = 0.0  # likewise, the least share by which the level falls across it


def best_look(picture: Picture, side_cells: int, downstream: complex = 0) -> Look:
    """The look with the best rough outlines. `downstream` is the table's +x in the frame, or 0 if that is unknown."""
    cells, origin, cell_px = picture.reduced(side_cells)
    if empty := picture.empty_table:  # patches of sun and lamplight were there before
        before = np.float32(picture.exposure_ratio) * empty.reduced(side_cells)[0]
        darkened = cells.clip(max=int(median(before[::4, ::4])))
        cells = np.where(cells < np.float32(P.unchanged_ratio) * before, darkened, cells)
    mixes, is_glaring, best = list(_channel_mixes(cells)), None, None
    if len(mixes) > 1:  # steel that clips a channel lights up all around it, and outshines whatever daylight falls on
        brightest = cv2.reduce(cells.reshape(-1, cells.shape[2]), 1, cv2.REDUCE_MAX).reshape(cells.shape[:2])
        clip_level = float(brightest.max())
        # Sparks and a lamp clip too, but are small. Without a calibration, so may the plate be.
        clipped_cells = np.count_nonzero(cv2.erode(brightest, _3X3) >= 0.99 * clip_level)
        if clipped_cells > (P.most_lamp_share * brightest.size if downstream else 0):
            is_glaring = brighter_than(brightest, 0.95 * clip_level)
    first_top = 0.0
    for weights in mixes:
        grey = cv2.medianBlur(cv2.transform(cells, weights[None]) if len(weights) > 1 else cells, 3)  # rid of sparks
        lighting, mixed = Lighting.of(grey), replace(picture, channel_weights=tuple(weights.tolist()))
        first_top = first_top or lighting.top
        if lighting.top < 0.9 * first_top:
            continue  # a dimmer channel shows no more steel, only more noise
        ranges = _gamma_ranges(lighting, may_glare=is_glaring is not None and best is None)
        for table, white in ranges:
            has_contrast = lighting.typical_table < P.table_below_share * white
            found = find_outlines(enhance(grey, table, white), lighting, is_glaring, downstream) if has_contrast else []
            edge = _edge_of(found[0], grey) if found and len(mixes) + len(ranges) > 2 else ()
            placed = [replace(each, points=origin + cell_px * each.points) for each in found]
            look = Look(mixed, lighting, placed, cell_px, *edge)
            best = look if best is None or _shows_more(look, best) else best
    assert best
    return best


def _gamma_ranges(lighting: Lighting, may_glare: bool) -> list[tuple[float, float]]:
    """The levels to take for the table's and for white."""
    # A white bar may light up its guides so far that only gamma set for the glow parts the two.
    ranges = [(0.99 * P.table_below_share * lighting.top, lighting.top)] if may_glare else []
    ranges.append((lighting.typical_table, lighting.top))
    if lighting.top > P.white_end_ratio * lighting.body:  # only gamma set for the rest shows it and a white end too
        ranges.append((lighting.typical_table, lighting.body))
    return ranges


def _channel_mixes(cells: Array) -> Iterator[Array]:
    """The weights that could make the frame grey, with the best for placing an edge first.

    Clipping moves an edge outwards. So the channels that do not clip come first, together; then each other one alone.
    """
    if (count := cells.shape[2]) == 1:
        yield np.ones(1)
        return
    pixels = cells[::4, ::4].reshape(-1, count)
    at_top = (pixels >= 0.995 * pixels.max()).mean(axis=0)
    if (is_whole := at_top <= P.clipped_share + 1 / len(pixels)).any():
        yield is_whole / is_whole.sum()
    yield from (np.eye(count)[channel] for channel in at_top.argsort() if not is_whole[channel])


def _edge_of(outline: Outline, grey: Array) -> tuple[float, float]:
    """A Look's `edge_level` and `edge_contrast`."""
    points = outline.points[~outline.on_border]
    at = points.imag.astype(int), points.real.astype(int)
    inside, outside = cv2.dilate(grey, _7X7)[at], cv2.erode(grey, _7X7)[at]
    return float(np.quantile(inside, 0.25)), 1 - float(np.quantile(outside / np.maximum(inside, 1), 0.75))


def _shows_more(look: Look, best: Look) -> bool:
    """Whether one look at a frame shows the main plate clearly better than the best so far.

    A dim channel may show only the hottest part of a plate. A clipped one may show its glow too, but with a weak edge.
    """
    is_crisp = look.edge_contrast >= (0.5 if look.lighting.is_vivid else 0.65)
    if not (look.outlines and best.outlines):
        return bool(look.outlines) and (is_crisp or look.lighting.is_vivid)
    clearly, size = 1.25, look.outlines[0].area_cells / best.outlines[0].area_cells
    # A dull edge is lost in the table, or passed over for the edge of a hotter part behind it.
    is_best_dull = not best.lighting.is_vivid or best.edge_level < P.table_below_share * best.lighting.top
    is_more = size > clearly or (is_best_dull and look.edge_level > clearly * best.edge_level)
    return clearly * size >= 1 and ((is_crisp and is_more) or look.edge_contrast > clearly**2 * best.edge_contrast)
