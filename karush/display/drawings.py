"""A small drawing of labelled points and lines on an integer grid, as text, SVG and LaTeX."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

PIXELS_PER_UNIT = 36
CENTIMETRES_PER_UNIT = 0.8
CHARACTERS_PER_UNIT = (6, 3)

type Point = tuple[float, float]
type Line = tuple[float, float, float]  # c₀ + c₁x₁ + c₂x₂ = 0


@dataclass(frozen=True)
class Drawing:
    """Points, numbered from 0 and filled where the label is +1, a solid line, and lines beside it."""

    points: Sequence[Point]
    labels: Sequence[float]
    boundary: Line
    margins: Sequence[Line]

    @property
    def ticks(self) -> tuple[range, range]:
        """The integers on each axis."""
        first, second = (range(int(min(v)) - 1, int(max(v)) + 2) for v in zip(*self.points, strict=True))
        return first, second

    def clip_lines(self) -> Iterator[tuple[Point, Point, bool]]:
        """The ends of each line inside the window, and whether it is the boundary."""
        xs, ys = self.ticks
        for line in (self.boundary, *self.margins):
            c0, c1, c2 = line
            ends: list[Point] = [(x, -(c0 + c1 * x) / c2) for x in (xs[0], xs[-1]) if c2]
            ends += [(-(c0 + c2 * y) / c1, y) for y in (ys[0], ys[-1]) if c1]
            if inside := [(x, y) for x, y in ends if xs[0] <= x <= xs[-1] and ys[0] <= y <= ys[-1]]:
                yield min(inside), max(inside), line is self.boundary

    def format_text(self) -> str:
        xs, ys = self.ticks
        x_scale, y_scale = CHARACTERS_PER_UNIT
        rows = [[" "] * (x_scale * len(xs)) for _ in range(y_scale * (len(ys) - 1) + 1)]

        def put_text(x: float, y: float, text: str) -> None:
            column = round(x_scale * (x - xs[0]))
            rows[round(y_scale * (ys[-1] - y))][column : column + len(text)] = text

        for (x0, y0), (x1, y1), is_boundary in self.clip_lines():
            count = max(round(max(x_scale * abs(x1 - x0) / 2, y_scale * abs(y1 - y0))), 1)
            for k in range(count + 1):
                put_text(x0 + (x1 - x0) * k / count, y0 + (y1 - y0) * k / count, "*" if is_boundary else ".")
        for index, (point, label) in enumerate(zip(self.points, self.labels, strict=True)):
            put_text(*point, f"{'●' if label > 0 else '○'}{index}")
        names = {y_scale * (ys[-1] - y): str(y) for y in ys}
        lines = [f"{names.get(i, ''):>6} |{''.join(row)}".rstrip() for i, row in enumerate(rows)]
        return "\n".join([*lines, "   " + "".join(f"{x:>{x_scale}}" for x in xs)])

    def format_svg(self) -> str:
        xs, ys = self.ticks

        def format_position(x: float, y: float, x_name: str = "x", y_name: str = "y") -> str:
            left = PIXELS_PER_UNIT * (x - xs[0] + 1)
            return f'{x_name}="{left:.1f}" {y_name}="{PIXELS_PER_UNIT * (ys[-1] - y + 0.5):.1f}"'

        shapes = [f'<circle {format_position(*p, "cx", "cy")} r="1" fill="grey"/>' for p in product(xs, ys)]
        for start, end, is_boundary in self.clip_lines():
            ends = f"{format_position(*start, 'x1', 'y1')} {format_position(*end, 'x2', 'y2')}"
            style = 'stroke-width="2"' if is_boundary else 'stroke-dasharray="5 4"'
            shapes.append(f'<line {ends} stroke="black" {style}/>')
        for point, label in zip(self.points, self.labels, strict=True):
            fill = "black" if label > 0 else "white"
            shapes.append(
                f'<circle {format_position(*point, "cx", "cy")} r="6" stroke="black" fill="{fill}"/>'
            )
        shapes += [f"<text {format_position(x, y - 0.12)}>{text}</text>" for x, y, text in self._list_texts()]
        size = f'width="{PIXELS_PER_UNIT * (len(xs) + 1)}" height="{PIXELS_PER_UNIT * (len(ys) + 0.5):g}"'
        style = 'style="background:white" font-family="sans-serif" font-size="13" text-anchor="middle"'
        return f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} {style}>{"".join(shapes)}</svg>'

    def format_latex(self) -> str:
        """A picture environment, which needs no package."""
        xs, ys = self.ticks
        shapes = [rf"\put({x},{y}){{\makebox(0,0){{\tiny$\cdot$}}}}" for x, y in product(xs, ys)]
        for (x0, y0), (x1, y1), is_boundary in self.clip_lines():
            points = f"({x0:.3f},{y0:.3f})({(x0 + x1) / 2:.3f},{(y0 + y1) / 2:.3f})({x1:.3f},{y1:.3f})"
            shapes.append(rf"\qbezier{'' if is_boundary else '[70]'}{points}")
        for (x, y), label in zip(self.points, self.labels, strict=True):
            shapes.append(rf"\put({x:g},{y:g}){{\circle{'*' if label > 0 else ''}{{0.3}}}}")
        shapes += [rf"\put({x:g},{y:g}){{\makebox(0,0){{\small${t}$}}}}" for x, y, t in self._list_texts()]
        start = rf"\begin{{picture}}({len(xs) + 1},{len(ys)})({xs[0] - 1},{ys[0] - 1})"
        unit = rf"\setlength{{\unitlength}}{{{CENTIMETRES_PER_UNIT}cm}}\thicklines"
        return "\n".join([r"\begin{center}" + unit, start, *shapes, r"\end{picture}\end{center}"])

    def _list_texts(self) -> list[tuple[float, float, int]]:
        """The numbers on the axes and beside the points, with their centres."""
        xs, ys = self.ticks
        axes = [(x, ys[0] - 0.6, x) for x in xs] + [(xs[0] - 0.6, y, y) for y in ys]
        return [*axes, *((x + 0.38, y + 0.3, index) for index, (x, y) in enumerate(self.points))]
