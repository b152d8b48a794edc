"""One self-contained HTML page: no script, and nothing fetched."""

from collections.abc import Iterable, Sequence
from html import escape

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2933; background: #fff;
       max-width: 66rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; overflow-wrap: anywhere; }
h2 { font-size: 1.15rem; margin-top: 2rem; border-bottom: 1px solid #d9dee3; }
table { border-collapse: collapse; margin: .75rem 0; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .75rem; text-align: right; border-bottom: 1px solid #eceff2; }
th:first-child, td:first-child { text-align: left; padding-left: 0; }
svg { max-width: 100%; height: auto; }
mark { background: #ffe3a3; }
pre { font-size: .8rem; overflow-x: auto; }
.note { color: #52606d; margin: .1rem 0; overflow-wrap: anywhere; }
"""


def as_unicode(text: str) -> str:
    """A file name that is not UTF-8 holds surrogates, which cannot be written. They are shown as escapes."""
    return text.encode(errors="backslashreplace").decode()


def page(title: str, parts: Iterable[str], style: str = "") -> str:
    """A page from parts that are HTML already."""
    return as_unicode(
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}{style}</style></head>\n"
        f"<body><h1>{escape(title)}</h1>\n" + "\n".join(parts) + "\n</body></html>\n"
    )


def element(tag: str, text: object) -> str:
    return f"<{tag}>{escape(str(text))}</{tag}>"


def note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """Every cell is written as text."""
    lines = [
        [element("th", cell) for cell in header],
        *([element("td", cell) for cell in row] for row in rows),
    ]
    return "<table>" + "\n".join(f"<tr>{''.join(line)}</tr>" for line in lines) + "</table>"
