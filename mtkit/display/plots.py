"""Small SVG plots, alone or inside a page. They import no library, as training redraws one at every validation."""

import math
from collections.abc import Mapping, Sequence
from html import escape

from mtkit.display.page import as_unicode

COLOURS = ("#2563eb", "#e8710a", "#0f9d58", "#a142f4", "#d93025", "#12a4af", "#795548", "#5f6368")
_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 520, 64, 504, 36, 256


def bars(title: str, labels: Sequence[str], series: Mapping[str, Sequence[float]], x_label: str = "") -> str:
    """One group of bars for each label, with a bar for each series."""
    y = _Axis([0, *(value for values in series.values() for value in values)], _BOTTOM, _TOP)
    slot = (_RIGHT - _LEFT) / max(1, len(labels))
    width = 0.8 * slot / max(1, len(series))
    marks = []
    for number, (name, values) in enumerate(series.items()):
        for index, value in enumerate(values):
            left = _LEFT + slot * (index + 0.1) + width * number
            top, bottom = sorted([y.at(value), y.at(0)])
            marks.append(
                f'<rect x="{left:.1f}" y="{top:.1f}" width="{width:.1f}" height="{bottom - top:.1f}" '
                f'fill="{colour(number)}"><title>{escape(f"{name}, {labels[index]}: {value:,.6g}")}</title></rect>'
            )
    stride = math.ceil(6.5 * max(map(len, labels), default=1) / slot) or 1
    ticks = [(_LEFT + slot * (index + 0.5), label) for index, label in enumerate(labels)][::stride]
    return _frame(title, x_label, y, ticks, marks, list(series))


def lines(
    title: str,
    series: Mapping[str, Sequence[tuple[float, float]]],
    x_label: str = "",
    *,
    labels: Mapping[str, Sequence[str]] | None = None,
    levels: Mapping[str, float] | None = None,
) -> str:
    """One line through the (x, y) points of each series, and a dashed one at each level. `labels` name the points."""
    levels = levels or {}
    finite = {name: [point for point in points if math.isfinite(point[1])] for name, points in series.items()}
    x = _Axis([point[0] for points in finite.values() for point in points], _LEFT, _RIGHT)
    y = _Axis([*(point[1] for points in finite.values() for point in points), *levels.values()], _BOTTOM, _TOP)
    marks = [
        f'<path d="M{_LEFT} {y.at(level):.1f}H{_RIGHT}" stroke="{colour(number)}" stroke-dasharray="6 4"/>'
        for number, level in enumerate(levels.values(), len(series))
    ]
    for number, points in enumerate(finite.values()):
        pixels = [(f"{x.at(a):.1f}", f"{y.at(b):.1f}") for a, b in points]
        path = " ".join(map(",".join, pixels))
        marks.append(f'<polyline points="{path}" fill="none" stroke="{colour(number)}" stroke-width="2"/>')
        if len(pixels) <= 40:
            marks += [f'<circle cx="{a}" cy="{b}" r="3" fill="{colour(number)}"/>' for a, b in pixels]
    for name, texts in (labels or {}).items():
        named = zip(series[name], texts, strict=True)
        marks += [_text(x.at(a) + 5, y.at(b) + 12, text, "start", 9) for (a, b), text in named]
    return _frame(title, x_label, y, [(x.at(tick), _number(tick)) for tick in x.ticks], marks, [*series, *levels])


def intervals(title: str, names: Sequence[str], values: Sequence[tuple[float, float]]) -> str:
    """A row for each name: a dot at its value, and an error bar of the given margin on each side."""
    left, bottom = 2 * _LEFT, _TOP + 26 * len(names)
    x = _Axis([value + sign * margin for value, margin in values for sign in (-1, 1)], left, _RIGHT)
    parts = [_text(left, 20, title, "start", 14)]
    for tick in x.ticks:
        parts.append(f'<path d="M{x.at(tick):.1f} {_TOP}V{bottom}" stroke="#e3e7eb"/>')
        parts.append(_text(x.at(tick), bottom + 16, _number(tick)))
    for number, (name, (value, margin)) in enumerate(zip(names, values, strict=True)):
        y = _TOP + 26 * number + 13
        parts.append(_text(left - 8, y + 4, name if len(name) <= 18 else f"…{name[-17:]}", "end"))
        span = f"M{x.at(value - margin):.1f} {y}H{x.at(value + margin):.1f}"
        parts.append(f'<path d="{span}" stroke="{colour(number)}" stroke-width="2"/>')
        parts.append(f'<circle cx="{x.at(value):.1f}" cy="{y}" r="4" fill="{colour(number)}"/>')
    return _svg(title, bottom + 28, parts)


class _Axis:
    """Round ticks that cover the values, laid between two pixel positions."""

    def __init__(self, values: Sequence[float], start: float, end: float) -> None:
        low, high = min(values, default=0), max(values, default=1)
        if math.isclose(low, high):  # one value has no scale of its own
            low, high = min(low, 0), max(high, 0)
        rough = ((high - low) or 1) / 5
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        first = math.floor(low / step)
        self.ticks = [index * step for index in range(first, max(first + 1, math.ceil(high / step - 1e-9)) + 1)]
        self.start, self.end = start, end

    def at(self, value: float) -> float:
        return self.start + (self.end - self.start) * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


def _frame(
    title: str, x_label: str, y: _Axis, x_ticks: list[tuple[float, str]], marks: list[str], names: list[str]
) -> str:
    legend = names if len(names) > 1 else []
    parts = [_text(_LEFT, 20, title, "start", 14)]
    for tick in y.ticks:
        parts.append(f'<path d="M{_LEFT} {y.at(tick):.1f}H{_RIGHT}" stroke="#e3e7eb"/>')
        parts.append(_text(_LEFT - 6, y.at(tick) + 4, _number(tick), "end"))
    parts += [*marks, *(_text(position, _BOTTOM + 16, label) for position, label in x_ticks)]
    parts.append(_text((_LEFT + _RIGHT) / 2, _BOTTOM + 36, x_label))
    for number, name in enumerate(legend):
        top = _BOTTOM + 46 + 18 * number
        parts.append(f'<rect x="{_LEFT}" y="{top}" width="10" height="10" fill="{colour(number)}"/>')
        parts.append(_text(_LEFT + 16, top + 9, name, "start"))
    return _svg(title, _BOTTOM + 48 + 18 * len(legend), parts)


def _svg(title: str, height: int, parts: list[str]) -> str:
    parts = [f'<rect width="{_WIDTH}" height="{height}" fill="#fff"/>', *parts]
    return as_unicode(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}" '
        f'font-family="sans-serif" role="img" aria-label="{escape(title)}">{"".join(parts)}</svg>'
    )


def _text(x: float, y: float, text: str, anchor: str = "middle", size: int = 11) -> str:
    position = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {position} font-size="{size}" fill="#3e4c59">{escape(text)}</text>'


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def _number(value: float) -> str:
    return f"{value / 1e6:g}M" if abs(value) >= 1e6 else f"{value:,g}"
