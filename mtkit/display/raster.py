"""PNG from the SVG of `plots.lines`. PDFium draws it, as it brings its own font and so needs none installed."""

import ctypes
import re
import struct
import zlib
from typing import Any
from xml.etree import ElementTree

import pypdfium2
from pypdfium2 import raw

ZOOM = 2


def as_png(svg: str) -> bytes:
    root = ElementTree.fromstring(svg)
    height = float(root.attrib["height"])
    with pypdfium2.PdfDocument.new() as document:
        page = document.new_page(float(root.attrib["width"]), height)
        for element in root:
            tag = element.tag.rpartition("}")[2]
            if tag != "text" or element.text:
                drawn = _text(document, element) if tag == "text" else _shape(tag, element.attrib)
                raw.FPDFPageObj_Transform(drawn, 1, 0, 0, -1, 0, height)  # SVG counts from the top
                raw.FPDFPage_InsertObject(page, drawn)
        page.gen_content()
        pixels = page.render(ZOOM, rev_byteorder=True).to_numpy()[..., :3]
        rows = b"".join(b"\0" + row.tobytes() for row in pixels)
    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 8, 2, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def _shape(tag: str, given: dict[str, str]) -> Any:
    """Every shape is drawn as one stroke: a rectangle is a wide one, and a circle a short round one."""
    if tag == "rect":
        x, y, length, width = (float(given.get(name, 0)) for name in ("x", "y", "width", "height"))
        points = [x, y + width / 2, x + length, y + width / 2]
    elif tag == "circle":
        x, y, width = float(given["cx"]), float(given["cy"]), 2 * float(given["r"])
        points = [x, y, x + 0.01, y]
    else:
        points = list(map(float, re.findall(r"[-\d.]+", given.get("points") or given["d"])))
        points += points[1:2] if tag == "path" else []  # a horizontal rule
        width = float(given.get("stroke-width", 1))
    path = raw.FPDFPageObj_CreateNewPath(*points[:2])
    for x, y in zip(points[2::2], points[3::2], strict=True):
        raw.FPDFPath_LineTo(path, x, y)
    raw.FPDFPath_SetDrawMode(path, raw.FPDF_FILLMODE_NONE, True)
    raw.FPDFPageObj_SetStrokeColor(path, *_colour(given.get("stroke") or given["fill"]))
    raw.FPDFPageObj_SetStrokeWidth(path, width)
    raw.FPDFPageObj_SetLineCap(path, raw.FPDF_LINECAP_ROUND if tag == "circle" else raw.FPDF_LINECAP_BUTT)
    if dashes := list(map(float, given.get("stroke-dasharray", "").split())):
        raw.FPDFPageObj_SetDashArray(path, (ctypes.c_float * len(dashes))(*dashes), len(dashes), 0)
    return path


def _text(document: Any, element: ElementTree.Element) -> Any:
    given, letters = element.attrib, f"{element.text}\0".encode("cp1252", "replace").decode("cp1252")  # the font's
    text = raw.FPDFPageObj_NewTextObj(document, b"Helvetica", float(given["font-size"]))
    raw.FPDFText_SetText(text, (ctypes.c_ushort * len(letters))(*map(ord, letters)))
    raw.FPDFPageObj_SetFillColor(text, *_colour(given["fill"]))
    bounds = [ctypes.c_float() for _ in range(4)]
    raw.FPDFPageObj_GetBounds(text, *bounds)
    shift = bounds[2].value * {"start": 0, "middle": 0.5, "end": 1}[given["text-anchor"]]
    raw.FPDFPageObj_Transform(text, 1, 0, 0, -1, float(given["x"]) - shift, float(given["y"]))
    return text


def _colour(code: str) -> list[int]:
    return [*bytes.fromhex(code[1:] if len(code) == 7 else "".join(2 * digit for digit in code[1:])), 255]
