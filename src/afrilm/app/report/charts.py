"""Where the lines and ticks of a chart go. The page's template draws them, as SVG."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

WIDTH, HEIGHT = 300, 150
_MOST_POINTS = 150


@dataclass(frozen=True)
class Chart:
    title: str
    lines: list[tuple[int, str]]  # The number of the run, and its points.
    across: list[tuple[float, str]]  # Ticks: a place and a label.
    up: list[tuple[float, str]]


def short(value: float) -> str:
    size, suffix = next(each for each in ((1e9, "G"), (1e6, "M"), (1e3, "k"), (0, "")) if abs(value) >= each[0])
    return f"{value / (size or 1):.4g}{suffix}"


def _ticks(low: float, high: float) -> np.ndarray:
    """Round numbers that span the range, three to six of them."""
    rough = max(high - low, 0.01 * abs(high), 1e-9) / 4
    step = next(each for each in np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(rough)) if each >= rough)
    first = np.floor(low / step)
    return step * np.arange(first, max(first + 1, np.ceil(high / step)) + 1)


def _thinned(points: np.ndarray) -> np.ndarray:
    return np.array([part.mean(0) for part in np.array_split(points, min(len(points), _MOST_POINTS))])


def chart(title: str, series: Sequence[np.ndarray], from_zero: bool = False) -> Chart | None:
    """Each run has an array of (x, y), which may be empty."""
    drawn = {number: _thinned(points) for number, points in enumerate(series) if len(points)}
    if not drawn:
        return None
    x, y = np.concatenate(list(drawn.values())).T
    across, up = _ticks(0, x.max()), _ticks(0 if from_zero else y.min(), y.max())

    def placed(values: np.ndarray, ticks: np.ndarray, ends: tuple[int, int]) -> list[float]:
        return np.interp(values, ticks[[0, -1]], ends).round(1).tolist()

    lines = []
    for number, points in drawn.items():
        pairs = zip(placed(points[:, 0], across, (0, WIDTH)), placed(points[:, 1], up, (HEIGHT, 0)), strict=True)
        vertices = [f"{x},{y}" for x, y in pairs]
        if len(vertices) == 1:
            vertices.append(vertices[0])  # A line of no length is drawn as a dot.
        lines.append((number, " ".join(vertices)))
    labelled = (
        list(zip(placed(ticks, ticks, ends), map(short, ticks), strict=True))
        for ticks, ends in ((across, (0, WIDTH)), (up, (HEIGHT, 0)))
    )
    return Chart(title, lines, *labelled)
