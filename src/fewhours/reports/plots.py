"""The geometry of line plots, which the templates render as SVG. Coordinates are normalized to 0 to 1."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

type Point = tuple[float, float]
MAX_POINTS = 400
MAX_TICK_INTERVALS = 6


@dataclass(frozen=True)
class Axis:
    label: str
    ticks: list[float]

    @classmethod
    def from_maximum(cls, label: str, max_value: float, is_integer: bool) -> Self:
        """Return an axis from 0, with a tick step of 1, 2 or 5 times a power of 10."""
        min_step = (max_value if max_value > 0 else 1) / MAX_TICK_INTERVALS
        power = 10 ** math.floor(math.log10(min_step))
        step = max(next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step), is_integer)
        return cls(label, [step * index for index in range(max(math.ceil(max_value / step), 1) + 1)])

    def normalize(self, value: float) -> float:
        return value / self.ticks[-1]


@dataclass(frozen=True)
class LinePlot:
    x: Axis
    y: Axis
    lines: dict[str, list[Point]]
    markers: dict[str, Point]
    """The highlighted point of each line that has one."""

    @classmethod
    def from_series(
        cls, x_label: str, y_label: str, series: Mapping[str, Sequence[Point]], marker_x: float | None = None
    ) -> Self | None:
        """Return the plot of the finite points, or None if there are none.

        Each line is marked at `marker_x`, by default at its last point.
        """
        finite_series = {
            name: [point for point in points if all(map(math.isfinite, point))]
            for name, points in series.items()
        }
        all_points = [point for points in finite_series.values() for point in points]
        if not all_points:
            return None
        x_axis, y_axis = (
            Axis.from_maximum(label, max(values), all(value == int(value) for value in values))
            for label, values in zip((x_label, y_label), zip(*all_points, strict=True), strict=True)
        )
        lines = {
            name: [(x_axis.normalize(x), y_axis.normalize(y)) for x, y in _downsample_points(points)]
            for name, points in finite_series.items()
            if points
        }
        markers = {
            name: (x_axis.normalize(x), y_axis.normalize(y))
            for name, points in finite_series.items()
            for x, y in points
            if marker_x in (None, x)
        }
        return cls(x_axis, y_axis, lines, markers)


def _downsample_points(points: list[Point]) -> list[Point]:
    return points[: -1 : math.ceil(len(points) / MAX_POINTS)] + points[-1:]
