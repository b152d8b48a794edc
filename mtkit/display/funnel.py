"""What each step of a pipeline kept, and why it dropped the rest."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from mtkit.display.page import element, note
from mtkit.display.plots import COLOURS

STYLE = f"""
.funnel {{ width: 100%; table-layout: fixed; }}
.funnel th:nth-child(-n+3) {{ width: 11%; }}
.funnel th:nth-child(4) {{ width: 24%; }}
.funnel td {{ overflow-wrap: anywhere; }}
.funnel tr > :nth-child(n+4) {{ text-align: left; }}
.funnel span {{ display: inline-block; height: .8rem; background: {COLOURS[0]}; print-color-adjust: exact; }}
.funnel span + span {{ background: {COLOURS[1]}; }}
"""


class FunnelStage(NamedTuple):
    name: str
    read: int
    written: int
    dropped: Mapping[str, int]
    notes: Sequence[str]


def stage(name: str, report: Mapping[str, Any]) -> FunnelStage:
    """From the content of a --report file."""
    dropped = {reason: int(count) for reason, count in report["dropped"].items()}
    return FunnelStage(name, int(report["read"]), int(report["written"]), dropped, list(report.get("notes", ())))


def as_html(stages: Sequence[FunnelStage]) -> Iterator[str]:
    largest = max(1, *(max(one.read, one.written) for one in stages))
    rows = ["".join(element("th", name) for name in ("step", "read", "written", "kept and dropped", "dropped as"))]
    for one in stages:
        counts = one.written, max(0, one.read - one.written)
        bar = "".join(f'<span style="width:{99.9 * count / largest:.2f}%"></span>' for count in counts)
        reasons = ", ".join(f"{reason}\N{NO-BREAK SPACE}{count:,}" for reason, count in one.dropped.items())
        cells = [element("td", cell) for cell in (one.name, f"{one.read:,}", f"{one.written:,}")]
        rows.append(f"{''.join(cells)}<td>{bar}</td>{element('td', reasons)}")
    yield '<table class="funnel">' + "\n".join(f"<tr>{row}</tr>" for row in rows) + "</table>"
    yield from (note(f"{one.name}: {text}") for one in stages for text in one.notes)
