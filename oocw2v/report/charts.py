"""Small SVG charts. They need no script and no library, and a key in them is only ever text."""

import html
import math
import re

import numpy as np
from numpy.typing import ArrayLike

from oocw2v.base.arrays import Array

WIDTH, HEIGHT, LEFT, BOTTOM, PAD = 460, 250, 52, 40, 18
# Control characters, those that reorder the text around them, and those that XML cannot hold.
_UNSEEN = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(value: object, most: int) -> str:
    """With control characters spelt out, and at `most` so long. Paths differ at their ends."""
    shown = _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], str(value))
    end = most // 2
    return shown if len(shown) <= most else f"{shown[: most - end - 1]}…{shown[-end:]}"


def text(value: object) -> str:
    """For HTML or SVG."""
    return html.escape(visible(value, 200))


def _short(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}"


def _axis(
    values: Array, log: bool, start: float, end: float
) -> tuple[Array, list[tuple[float, str]]]:
    """The values' places between `start` and `end`, and the ticks."""
    values = np.log10(values) if log else values
    low = 0 if log or values.min() < 0.6 * values.max() else values.min() * 0.98
    rough = max(values.max() - low, 1e-9) / 5
    power = 10 ** math.floor(math.log10(rough))
    step = math.ceil(rough) if log else next(n * power for n in (1, 2, 5, 10) if n * power >= rough)
    first = math.floor(low / step)
    ticks = np.arange(first, max(first + 1, math.ceil(values.max() / step - 1e-9)) + 1) * step
    scale = (end - start) / (ticks[-1] - ticks[0])
    labels = [(start + (at - ticks[0]) * scale, _short(10.0**at if log else at)) for at in ticks]
    return start + (values - ticks[0]) * scale, labels


def line(title: str, xs: ArrayLike, ys: ArrayLike, x_label: str, *, log: str = "") -> str:
    """`log` names the logarithmic axes."""
    across, x_ticks = _axis(np.asarray(xs, float), "x" in log, LEFT, WIDTH - PAD)
    up, y_ticks = _axis(np.asarray(ys, float), "y" in log, HEIGHT - BOTTOM, PAD)
    parts = [
        f'<path class="grid" d="M{LEFT} {y:.1f}H{WIDTH - PAD}"/>'
        f'<text x="{LEFT - 6}" y="{y + 4:.1f}" text-anchor="end">{label}</text>'
        for y, label in y_ticks
    ]
    labels = [(x, HEIGHT - BOTTOM + 16, label) for x, label in x_ticks]
    labels.append(((LEFT + WIDTH) / 2, HEIGHT - 4, x_label))
    parts += [
        f'<text x="{x:.1f}" y="{y}" text-anchor="middle">{text(s)}</text>' for x, y, s in labels
    ]
    points = [f"{x:.1f} {y:.1f}" for x, y in zip(across, up, strict=True)]
    parts.append(f'<path class="line" d="M{points[0]}L{" ".join(points)}"/>')
    return (
        f'<figure><figcaption>{text(title)}</figcaption><svg viewBox="0 0 {WIDTH} {HEIGHT}" '
        f'role="img" aria-label="{text(title)}">{"".join(parts)}</svg></figure>'
    )
