"""A small document in each format. All are model-written."""

import io
import zipfile

W = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


def word_file(body, **parts):
    kind = "application/vnd.openxmlformats-officedocument.wordprocessingml"
    types = "".join(f'<Override PartName="/word/{name}.xml" ContentType="{kind}.{name}+xml"/>' for name in parts)
    types += f'<Override PartName="/word/document.xml" ContentType="{kind}.document.main+xml"/>'
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("[Content_Types].xml", f"<Types>{types}</Types>")
        archive.writestr("word/media/picture.png", b"picture")
        for name, content in {"document": f"<w:body>{body}</w:body>", **parts}.items():
            archive.writestr(f"word/{name}.xml", f'<w:{name} xmlns:w="{W}">{content}</w:{name}>')
    return data.getvalue()


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def field(instruction, result):
    begin, separate, end = (f'<w:r><w:fldChar w:fldCharType="{mark}"/></w:r>' for mark in ("begin", "separate", "end"))
    return f"{begin}<w:r><w:instrText>{instruction}</w:instrText></w:r>{separate}{run(result)}{end}"


PAGE = """<!DOCTYPE html>
<html lang=en><title>Fish &amp; chips</title><meta name=description content='A small shop'>
<script>if (a < b) say("hello")</script><!-- a comment -->
<p>Press <b>Save
  now</b> or <a href="/x?a=1&amp;b=2" title="Go there">read <i>this</i></a>, then run <code>make all</code>.
<p translate=no>Brand name<p>First line<br>Second line <img src=a.png alt="A cat">
<ul><li>One<li>Hello {{ user.name }}</ul><pre>keep this</pre>
"""
NOTES = """---
title: Kept
---
# A title #

Some **bold** and [a link](http://a.b/c_d "t"), `code`,
and [short] too.[^1] ![A cat](cat.png)

> - [x] First line  
>   Second <kbd>Ctrl</kbd> at https://a.b/_x_y

| Name | Use `a\\|b` |
|---|---|
| cell | cell |

```sh
keep this
```

<p align="center">
  Some html
</p>

[short]: /target
"""  # noqa: W291
CATALOGUE = r"""# A comment.
msgid ""
msgstr ""
"Content-Type: text/plain; charset=CHARSET\n"
"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\n"

msgid "Done"
msgstr   "Kept"

#: a.c:1
#, c-format
msgid "Copy %s to %d\n"
msgstr ""

#, c-format
msgid "One file"
msgid_plural "%d files"
msgstr[0] ""
msgstr[1] ""

#~ msgid "Old"
#~ msgstr ""
"""
SUBTITLES = (
    "1\r\n00:00:01,000 --> 00:00:02,000\r\n<i>When the rain stops,</i>\r\n\r\n"
    "2\r\n00:00:02,100 --> 00:00:04,000\r\nwe will walk home. Come on.\r\n\r\n"
    "3\r\n00:00:09,000 --> 00:00:10,000\r\n{\\an8}- Why?\r\n- It is <b>late</b>.\r\n"
)
XLIFF_1 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" xmlns:mq="MQXliff" version="1.2"
xmlns:sdl="http://sdl.com/FileTypes/SdlXliff/1.0"><file source-language="en-US"><body><!-- kept -->
<trans-unit id="1" mq:status="NotStarted"><source>Click <bpt id="1">&lt;b></bpt>here<ept id="1">&lt;/b></ept> <x id="2"/> now</source></trans-unit>
<trans-unit id="2"><source>Done</source><target>Fini&#x1E;</target></trans-unit>
<trans-unit id="3" mq:locked="locked"><source>Locked</source></trans-unit>
<trans-unit id="4" translate="no"><source>Code</source></trans-unit>
<trans-unit id="5"><source>Yes. No.</source>
<seg-source><mrk mtype="seg" mid="1">Yes.</mrk> <mrk mtype="seg" mid="2">No.</mrk></seg-source>
<sdl:seg-defs><sdl:seg id="1"/><sdl:seg id="2" locked="true"/></sdl:seg-defs></trans-unit>
</body></file></xliff>"""  # noqa: E501
XLIFF_2 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en"><file id="f"><unit id="1">
<segment><source>See <pc id="1">this</pc> in <mrk id="m" translate="no">Acme</mrk></source></segment>
</unit></file></xliff>"""
PARAGRAPHS = (
    f"<w:p><w:pPr/>{run('Cli')}<w:proofErr/>{run('ck ', '<w:noProof/>')}{run('Save', '<w:b/>')}{run(' on page ')}"
    f"{field('PAGE', 'iv')}{run(' or ')}<w:hyperlink>{run('here', '<w:u/>')}</w:hyperlink>{run('.')}"
    f"<w:r><w:footnoteReference/></w:r></w:p><w:tbl><w:tr><w:tc><w:p>{run('Cell')}<w:r><w:drawing>"
    f"<docPr descr='A cat'/><w:p>{run('Box')}</w:p></w:drawing></w:r></w:p></w:tc></w:tr></w:tbl>"
)
SAMPLES = {
    "a.html": PAGE,
    "a.md": NOTES,
    "a.srt": SUBTITLES,
    "a.vtt": "WEBVTT\n\nNOTE kept\n\nintro\n00:01.000 --> 00:02.000 line:0\n<v Ann>Fish &amp; chips.\n",
}
