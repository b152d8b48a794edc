"""Line plots as PNG, drawn by Matplotlib. It is slow to import, so pages and learning curves use `plots` instead."""

import io
import warnings
from collections.abc import Mapping, Sequence

from matplotlib import font_manager, rc_context
from matplotlib.figure import Figure

from mtkit.display.plots import colour

_DEFAULT_FONT = "DejaVu Sans"  # comes with Matplotlib, so no font has to be installed


def lines(
    title: str,
    series: Mapping[str, Sequence[tuple[float, float]]],
    x_label: str,
    *,
    labels: Mapping[str, Sequence[str]],
    levels: Mapping[str, float],
) -> bytes:
    """The plot of `plots.lines`. A character that no installed font has is drawn as a box."""
    names = [*series, *levels]
    settings = {"font.family": _font_families("".join(names)), "text.parse_math": False, "text.usetex": False}
    with rc_context(settings), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(6.5, 4.2 + 0.2 * len(names)), dpi=160, layout="constrained")
        axes = figure.add_subplot(title=title, xlabel=x_label)
        axes.grid(color="#e3e7eb")
        handles = []
        for index, (name, points) in enumerate(series.items()):
            handles += axes.plot(*zip(*points, strict=True), marker="o", color=colour(index))
            for point, label in zip(points, labels[name], strict=True):
                axes.annotate(label, point, xytext=(4, -11), textcoords="offset points", fontsize=8)
        for index, level in enumerate(levels.values(), len(series)):
            handles.append(axes.axhline(level, linestyle="--", linewidth=1, color=colour(index)))
        if len(names) > 1:
            figure.legend(handles, names, loc="outside lower left", frameon=False)
        png = io.BytesIO()
        figure.savefig(png, format="png")
    return png.getvalue()


def _font_families(text: str) -> list[str]:
    """The default font, then the installed fonts that have the characters that it lacks."""
    families = [_DEFAULT_FONT]
    missing = set(map(ord, text)) - _characters(font_manager.findfont(_DEFAULT_FONT))
    for font in sorted(font_manager.fontManager.ttflist, key=lambda font: font.name):
        if not missing:
            break
        is_regular = font.style == "normal" and font.weight in (400, "normal")
        if is_regular and not font.name.startswith("Last Resort") and (found := missing & _characters(font.fname)):
            families.append(font.name)
            missing -= found
    return families


def _characters(font_file: str) -> set[int]:
    return set(font_manager.get_font(font_file).get_charmap())
