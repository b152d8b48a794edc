"""Word documents: the body, tables, text boxes, headers, footers, notes, comments and the alt text of pictures."""

import io
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import langcodes
from lxml import etree

from mtkit.documents import xml
from mtkit.documents.content import Adapter, Segment, has_letters, plain_text
from mtkit.documents.docx_direction import set_direction
from mtkit.documents.docx_paragraphs import Paragraph
from mtkit.documents.files import MAX_XML_BYTES
from mtkit.documents.languages import Direction, is_right_to_left
from mtkit.formats import markup
from mtkit.formats.document import Document
from mtkit.formats.markup import Element
from mtkit.formats.sides import base_language

MAX_PARTS = 20_000
MAX_UNPACKED_BYTES = 1 << 30

_OLE_MAGIC = b"\xd0\xcf\x11\xe0"  # the container of an encrypted file, and of the old .doc format
_NAMESPACES = {  # transitional and strict
    "http://schemas.openxmlformats.org/wordprocessingml/2006/main",
    "http://purl.oclc.org/ooxml/wordprocessingml/main",
}
_TEXT_PART = re.compile(r".*wordprocessingml\.(?:document\.main|header|footer|footnotes|endnotes|comments)\+xml")
_CODE_STYLE = re.compile(
    r"verbatim char|source (?:code|text)|html (?:code|preformatted|keyboard|sample|typewriter|variable)"
    r"|(?:inline )?code(?: ?block| char)?|preformatted text|macro(?: text)?",
    re.I,
)
_DAMAGED = "is damaged or is not a Word document; open it in Word and save it as .docx"


class WordFile(Adapter):
    def __init__(self, document: Document, direction: Direction) -> None:
        super().__init__()
        self._document = document
        self._direction = direction
        self._xml_bytes = 0
        self._paragraphs: list[Paragraph] = []
        self._alt_texts: list[tuple[Element, str, Segment]] = []
        with self._archive() as archive:
            overrides = self._parse(archive, "[Content_Types].xml").iter("{*}Override")
            types = {part.get("PartName", "").lstrip("/"): part.get("ContentType", "") for part in overrides}
            types = {name: types[name] for name in archive.namelist() if name in types}
            names = sorted(types, key=lambda name: (not types[name].endswith(".main+xml"), types[name], name))
            self._trees = {name: self._parse(archive, name) for name in names if _TEXT_PART.fullmatch(types[name])}
            styles = {name: self._parse(archive, name) for name in names if types[name].endswith("ml.styles+xml")}
        namespaces = {etree.QName(tree.getroot()).namespace for tree in self._trees.values()}
        if not namespaces or not namespaces <= _NAMESPACES:
            raise document.error(_DAMAGED)
        if any(kind.endswith((".chart+xml", ".diagramData+xml")) for kind in types.values()):
            self.warnings.append(f"{document.name} has charts or SmartArt, whose text is not translated")
        code_styles = {style for tree in styles.values() for style in _code_styles(tree)}
        for tree in self._trees.values():
            self._collect(tree.getroot(), code_styles)
        self._trees |= styles

    def render(self) -> bytes:
        for paragraph in self._paragraphs:
            if paragraph.segment.changed:
                paragraph.write()
        for element, attribute, segment in self._alt_texts:
            element.set(attribute, plain_text(segment.content))
        trees = self._trees if any(segment.changed for segment in self.segments) else {}
        source, target = self._direction
        if target and is_right_to_left(source) != is_right_to_left(target):
            translated = {paragraph.element for paragraph in self._paragraphs if paragraph.segment.changed}
            for tree in trees.values():
                paragraphs = [element for element in tree.iter("{*}p") if element in translated]
                set_direction(tree.getroot(), paragraphs, is_right_to_left(target))
        output = io.BytesIO()
        with self._archive() as archive, zipfile.ZipFile(output, "w") as copy:
            for part in archive.infolist():
                new_part = zipfile.ZipInfo(part.filename, part.date_time)
                new_part.compress_type = part.compress_type
                if part.filename in trees:
                    self._set_proofing_language(trees[part.filename].getroot())
                    copy.writestr(new_part, xml.serialize(trees[part.filename]))
                else:  # it may be a large video
                    with archive.open(part) as reader, copy.open(new_part, "w") as writer:
                        shutil.copyfileobj(reader, writer)
        return output.getvalue()

    def _collect(self, root: Element, code_styles: set[str]) -> None:
        copies = {element for fallback in root.iter("{*}Fallback") for element in fallback.iter()}  # for old programs
        paragraph_tag = root.tag.removesuffix(markup.name(root)) + "p"
        for element in root.iter(paragraph_tag, "{*}docPr", "{*}shape"):
            count = len(self.segments)
            if element.tag != paragraph_tag:
                for attribute in filter(element.get, ("descr", "title", "alt")):
                    self._alt_texts.append((element, attribute, self.add([element.get(attribute)])))
            elif has_letters((paragraph := Paragraph(element, code_styles)).segment.content):
                self._paragraphs.append(paragraph)
                self.segments.append(paragraph.segment)
            for segment in self.segments[count:]:
                segment.is_copy = element in copies

    def _set_proofing_language(self, root: Element) -> None:
        """Otherwise Word marks every translated word as misspelt."""
        source, target = self._direction
        if not source or not target or source == target:
            return
        full = langcodes.get(target).maximize()
        namespace = root.tag.removesuffix(markup.name(root))
        old, new = (namespace + ("bidi" if is_right_to_left(language) else "val") for language in (source, target))
        for element in root.iter(f"{namespace}lang"):
            if base_language(element.get(old, "und")) == base_language(source):
                element.set(new, f"{full.language}-{full.territory}")

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        error = self._document.error
        if self._document.head().startswith(_OLE_MAGIC):
            raise error("is encrypted, or is in the old .doc format; save it in Word as .docx, without a password")
        try:
            with zipfile.ZipFile(self._document.path) as archive:
                parts = archive.infolist()
                if len(parts) > MAX_PARTS or sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
                    raise error(f"unpacks to over {MAX_UNPACKED_BYTES >> 30} GB or {MAX_PARTS:,} parts; split it")
                if any(part.flag_bits & 1 for part in parts):
                    raise error("is encrypted; save it without a password")
                # zipfile unpacks other methods without regard to the stated size, and Word never uses them.
                if any(part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for part in parts):
                    raise error(_DAMAGED)
                if any(part.header_offset < 0 for part in parts):  # zipfile would seek there
                    raise error(_DAMAGED)
                yield archive
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            KeyError,
            NotImplementedError,
            ValueError,
            etree.XMLSyntaxError,
        ):
            raise error(_DAMAGED) from None

    def _parse(self, archive: zipfile.ZipFile, name: str) -> etree._ElementTree:
        self._xml_bytes += archive.getinfo(name).file_size
        if self._xml_bytes > MAX_XML_BYTES:
            raise self._document.error(f"its text unpacks to over {MAX_XML_BYTES >> 20} MB; split it")
        parser = etree.XMLParser(resolve_entities=False, no_network=True)
        tree = etree.fromstring(archive.read(name), parser).getroottree()
        if tree.docinfo.doctype:  # the format forbids one, and it could declare entities
            raise self._document.error(_DAMAGED)
        return tree


def _code_styles(styles: etree._ElementTree) -> Iterator[str]:
    """Their ids depend on the language of Word, but their names do not."""
    for name in styles.iterfind("{*}style/{*}name"):
        namespace = name.tag.removesuffix("name")
        if _CODE_STYLE.fullmatch(name.get(f"{namespace}val", "")):
            yield name.getparent().get(f"{namespace}styleId", "")
