"""TMX, XLIFF and PO."""

import io
import random

import polib
import pytest
from support import mtkit, write

from mtkit.errors import DataError
from mtkit.formats import po, xml_repairs
from mtkit.formats.document import Choices, Document


def tu(**texts):
    variants = (f'<tuv xml:lang="{tag.replace("_", "-")}"><seg>{text}</seg></tuv>' for tag, text in texts.items())
    return f"<tu>{''.join(variants)}</tu>\n"


def tmx(*units, prolog=""):
    return f'{prolog}<tmx version="1.4"><header srclang="en"/><body>\n{"".join(units)}</body></tmx>'


def xliff(body, languages='source-language="en" target-language="fr"'):
    return (
        '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2" xmlns:mq="MQXliff" '
        f'xmlns:sdl="http://sdl.com/FileTypes/SdlXliff/1.0"><file {languages}><body>{body}</body></file></xliff>'
    )


def test_languages_match_however_they_are_written(converted):
    memory = tmx(
        tu(FR_fr="Pain", EN_us="Bread"), tu(eng="Milk", fra="Lait"), tu(en="Egg"), tu(fr="Sel"), tu(en=" ", fr="")
    )
    lines, report = converted("a.tmx", memory, "fr,EN")
    assert lines == ["Pain\tBread", "Lait\tMilk"]
    assert report.dropped == {"no-source": 1, "no-target": 1, "empty": 1}
    assert converted("a.tmx", memory)[0] == ["Bread\tPain", "Milk\tLait"]
    assert converted("a.tmx", memory, "fr")[0] == ["Pain", "Lait", "Sel"]


def test_a_region_is_kept_apart_only_if_the_file_has_it(converted):
    units = [tu(en="Mail", fr_FR="Mél")] * 1500
    assert converted("a.tmx", tmx(*units, tu(en="Mail", fr_CA="Courriel")), "en,fr-CA")[0] == ["Mail\tCourriel"]
    assert converted("a.tmx", tmx(units[0]), "en,fr-CA")[0] == ["Mail\tMél"]
    assert converted("a.tmx", tmx(tu(en_US="color", en_GB="colour")), "en-GB,en")[0] == ["colour\tcolor"]


def test_scripts_are_never_swapped(converted):
    assert converted("a.tmx", tmx(tu(en="Dragon", zh_CN="龙", zh_TW="龍")), "en,zh-Hant")[0] == ["Dragon\t龍"]
    with pytest.raises(DataError, match="has no zh-TW; its languages are en, zh-CN"):
        converted("a.tmx", tmx(tu(en="Dragon", zh_CN="龙")), "en,zh-TW")


def test_wrong_or_missing_langs_name_those_of_the_file(tmp_path):
    file = write(tmp_path / "a.tmx", tmx(tu(en="Yes", fr="Oui", de="Ja")))
    for options in (["--langs", "en,es"], []):
        assert "en, fr, de" in mtkit("convert", file, *options, "-o", tmp_path / "out", status=1).err
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(
    ("segment", "text"),
    [
        ('A <bpt i="1">&lt;b></bpt>big<ept i="1">&lt;/b></ept> <hi>red <hi>fox</hi></hi>.', "A big red fox."),
        ('Press <ph>&lt;img alt="<sub>Go</sub>"></ph> now<it pos="end">}</it>', "Press now"),
        ("You have <ph>{0}</ph> new <ph x='2'>%1$s</ph>", "You have {0} new %1$s"),
        ('Hi <ph>&lt;mq:rxt displaytext="n" val="${name}" /></ph>', "Hi ${name}"),
        ("<ph>&lt;xliff:g id='n'>%d&lt;/xliff:g></ph> left", "%d left"),
        ("<ph type='x-variable' x='1'/> left, R<ph>&amp;amp;</ph>D", "{1} left, R&D"),
        ("<ut>{\\b </ut>Bold<ut>}</ut><ph>\\n</ph>next<ph>&lt;/p>&lt;p></ph>last", "Bold next last"),
        ("One<ph>&lt;br/></ph>two<!-- aside --> three", "One two three"),
        ("\n   One\ttwo&#13;\n  three\n", "One two three"),
        ("<![CDATA[a < b]]> &amp;amp; c\u2028d", "a < b &amp; c\u2028d"),
    ],
)
def test_codes_go_and_text_stays(converted, segment, text):
    assert converted("a.tmx", tmx(tu(en=segment, fr="x"), tu(en="Up", fr="Haut")))[0] == [f"{text}\tx", "Up\tHaut"]


@pytest.mark.parametrize(
    "declaration", ['[<!ENTITY e SYSTEM "{text}">]', 'SYSTEM "{dtd}"', '[<!ENTITY % p SYSTEM "{dtd}"> %p;]']
)
def test_outside_entities_are_never_read(converted, tmp_path, declaration):
    text, dtd = write(tmp_path / "private", "PRIVATE"), write(tmp_path / "e.dtd", '<!ENTITY e "PRIVATE">')
    prolog = f"<!DOCTYPE tmx {declaration.format(text=text.as_uri(), dtd=dtd.as_uri())}>"
    with pytest.raises(DataError, match="external entities are never read") as caught:
        converted("a.tmx", tmx(tu(en="a &e; b", fr="x"), prolog=prolog))
    assert "PRIVATE" not in str(caught.value)


def test_inner_entities_expand_but_not_without_bound(converted):
    levels = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    prolog = f'<!DOCTYPE tmx [<!ENTITY e0 "ha">{levels}]>'
    assert converted("a.tmx", tmx(tu(en="&e1;", fr="x"), prolog=prolog))[0] == ["ha" * 10 + "\tx"]
    wide = f'<!DOCTYPE tmx [<!ENTITY e "{"a" * 50_000}">]>'
    for bomb in (tmx(tu(en="&e9;", fr="x"), prolog=prolog), tmx(tu(en="&e;" * 5000, fr="x"), prolog=wide)):
        with pytest.raises(DataError, match="expand without bound"):
            converted("a.tmx", bomb)


def test_a_cut_file_stops_at_its_line(converted):
    with pytest.raises(DataError, match=r"a\.tmx, line 3: not well-formed"):
        converted("a.tmx", tmx(tu(en="a", fr="b"), tu(en="c", fr="d"))[:-30])


def test_other_xml_is_not_an_empty_memory(converted):
    with pytest.raises(DataError, match="the root <map>"):
        converted("a.tmx", "<map/>")
    with pytest.raises(DataError, match="nested"):
        converted("a.tmx", tmx(tu(en="<hi>" * 1500 + "</hi>" * 1500, fr="x")))


def test_xml_names_its_encoding_or_the_user_does(converted):
    memory, latin = tmx(tu(en="Summer", fr="Été")), '<?xml version="1.0" encoding="ISO-8859-1"?>'
    assert converted("a.tmx", memory.encode("utf-16"))[0] == ["Summer\tÉté"]
    assert converted("a.tmx", (latin + memory).encode("latin-1"))[0] == ["Summer\tÉté"]
    assert converted("a.tmx", memory.encode("latin-1"), encoding="latin-1")[0] == ["Summer\tÉté"]
    assert converted("a.tmx", latin + memory, encoding="utf-8")[0] == ["Summer\tÉté"]
    for wrong in (memory.encode("latin-1"), latin + memory, latin.replace("ISO-8859-1", "UTF-16") + memory):
        with pytest.raises(DataError, match="--encoding"):
            converted("a.tmx", wrong)


def test_xliff_segments_pair_by_id(converted):
    def marks(**texts):
        return " ".join(f'<mrk mtype="seg" mid="{key}">{text}</mrk>' for key, text in texts.items())

    unit = (
        f"<trans-unit><source>One. Two. Three.</source><seg-source>{marks(a='One.', b='Two.', c='Three.')}</seg-source>"
        f"<target>{marks(c='Trois.', a='Un.')}</target><alt-trans><target>Autre</target></alt-trans></trans-unit>"
    )
    lines, report = converted("a.xlf", xliff(unit), "fr,en")
    assert lines == ["Un.\tOne.", "Trois.\tThree."] and report.dropped == {"untranslated": 1}


@pytest.mark.parametrize(
    ("attributes", "rest", "reason"),
    [
        ("", "<alt-trans><target>Chat</target></alt-trans>", "untranslated"),
        ("", '<target state="needs-translation">Cat</target>', "untranslated"),
        ("", '<target state="needs-translation">Chien</target>', "untranslated"),
        ("", '<target state="new">Chien</target>', "untranslated"),
        ("", '<target state="translated" state-qualifier="rejected-inaccurate">Chien</target>', "fuzzy"),
        ('restype="x-gettext-domain-header"', "<target>Language: fr</target>", "not-for-translation"),
        ("", '<target state-qualifier="fuzzy-match">Chats</target>', "fuzzy"),
        ('translate="no"', "<target>Cat</target>", "not-for-translation"),
        ('mq:status="PreTranslated" mq:percent="75"', "<target>Chats</target>", "fuzzy"),
        (
            "",
            '<seg-source><mrk mtype="seg" mid="1">Cat</mrk></seg-source><target><mrk mtype="seg" mid="1">Chats</mrk>'
            '</target><sdl:seg-defs><sdl:seg id="1" conf="Draft" origin="tm" percent="80"/></sdl:seg-defs>',
            "fuzzy",
        ),
    ],
)
def test_unfinished_xliff_units_are_counted(converted, attributes, rest, reason):
    lines, report = converted("a.xlf", xliff(f"<trans-unit {attributes}><source>Cat</source>{rest}</trans-unit>"))
    assert lines == [] and report.dropped == {reason: 1}


def test_tracked_deletions_are_gone(converted):
    target = '<mrk mtype="x-sdl-deleted">Chien</mrk><mrk mtype="x-sdl-added">Chat</mrk><x ctype="lb"/>noir'
    unit = f"<trans-unit><source>Black <g>cat</g></source><target>{target}</target></trans-unit>"
    assert converted("a.sdlxliff", xliff(unit, 'source-language="en"'), "en,fr")[0] == ["Black cat\tChat noir"]


def test_xliff_2(converted):
    text = (
        '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en" trgLang="fr"><file><unit>'
        '<segment><source><pc>A</pc><cp hex="0001"/></source><target>Un<ph/></target></segment>'
        "<ignorable><source> </source></ignorable><segment><source>B</source></segment></unit></file></xliff>"
    )
    lines, report = converted("named-only.xml", text)
    assert lines == ["A\x01\tUn"] and report.dropped == {"untranslated": 1}


def xliff_2(unit):
    return (
        '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en" trgLang="fr">'
        f"<file><unit>{unit}</unit></file></xliff>"
    )


def test_xliff_2_codes_are_looked_up_for_every_segment(converted):
    unit = (
        '<originalData><data id="d1">&lt;br/></data><data id="d2">%d</data></originalData>'
        '<segment><source>First line<ph dataRef="d1"/>second line</source><target>Un</target></segment>'
        '<segment><source><ph dataRef="d2"/> files</source><target><ph dataRef="d2"/> fichiers</target></segment>'
        "<segment><source>Copy</source><target>Copy</target></segment>"
        '<segment state="final"><source>Menu</source><target>Menu</target></segment>'
        '<segment><source><mrk translate="no">ls -l</mrk></source><target>ls -a</target></segment>'
    )
    lines, report = converted("a.xlf", xliff_2(unit))
    assert lines == ["First line second line\tUn", "%d files\t%d fichiers", "Menu\tMenu"]
    assert report.dropped == {"untranslated": 1, "not-for-translation": 1}
    assert +report.repaired == {"inline markup removed": 1}


def test_xliff_1_placeholders_and_protected_text(converted):
    sources = [
        'Hi <x id="1" equiv-text="{{name}}"/>',
        'Hi <x id="INTERPOLATION"/>',
        'Hi <x id="7"/>',
        'Run <mrk mtype="protected">ls</mrk>',
        ' <g id="1"><mrk mtype="protected">ls</mrk></g> ',
    ]
    units = "".join(f"<trans-unit><source>{source}</source><target>x</target></trans-unit>" for source in sources)
    trados = '<header><tag-defs xmlns="http://sdl.com/FileTypes/SdlXliff/1.0"><tag id="7"><ph>%s</ph></tag></tag-defs>'
    lines, report = converted("a.xlf", xliff(units).replace("<body>", f"{trados}</header><body>"), "en")
    assert lines == ["Hi {{name}}", "Hi {INTERPOLATION}", "Hi %s", "Run ls"]
    assert report.dropped == {"not-for-translation": 1}


def test_removed_markup_is_counted_in_the_records_written(converted):
    memory = tmx(tu(en="<hi>A</hi>", fr="<hi>B</hi>"), tu(en="C", fr="D", de="<hi>E</hi>"), tu(en="<hi>F</hi>"))
    assert +converted("a.tmx", memory, "en,fr")[1].repaired == {"inline markup removed": 1}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_forbidden_character_costs_one_unit_at_most(converted, encoding):
    texts = ["a&#xB;b", "c\x0bd\x01", "&#xD83D;&#56832;", "R&D&nbsp;e", "&#xD83D;", "<![CDATA[&#xB; & f]]>", "&#233;"]
    lines, report = converted("a.tmx", tmx(*(tu(en=text, fr="x") for text in texts)).encode(encoding), "en")
    assert lines == ["a b", "c d", "😀", "R&D\xa0e", "&#xB; & f", "é"]
    assert report.dropped == {"invalid-unicode": 1} and set(+report.repaired) == {xml_repairs.REPAIRED}


def test_repairs_do_not_depend_on_where_blocks_end():
    def marked(data, size):
        reader = xml_repairs.MarkingReader(io.BytesIO(data), declares_entities=False)
        return b"".join(iter(lambda: reader.read(size), b""))

    rng = random.Random(1)
    for _ in range(300):
        data = "".join(rng.choices(["&", "&amp;", "&#xB;", "&#233;", "&nbsp;", "\uffff", "é", "a" * 30], k=12)).encode()
        assert marked(data, rng.randint(1, 80)) == marked(data, 1 << 20)


def test_a_unit_names_its_own_source_language(converted):
    unit = tu(en="Bread", fr="Pain").replace("<tu>", '<tu srclang="fr">')
    assert converted("a.tmx", tmx(unit))[0] == ["Pain\tBread"]


def test_every_side_of_a_wmt_test_set_has_the_same_lines(converted):
    def doc(attributes, *parts):
        sides = {"src": 'lang="fr"', "ref": 'lang="en" translator="A"', "hyp": 'lang="en" system="S"'}
        text = "".join(f'<{part} {sides[part]}><seg id="1">{part}</seg></{part}>' for part in parts)
        return f"<doc {attributes}>{text}</doc>"

    docs = [doc("", "src", "ref", "hyp"), doc('testsuite="x"', "src", "hyp"), doc("", "src", "hyp")]
    text = f"<dataset>{''.join(docs)}{doc('', 'src', 'ref')}</dataset>"
    assert converted("a.xml", text, "fr")[0] == ["src", "src"]
    assert converted("a.xml", text, "en")[0] == ["ref", "ref"]
    lines, report = converted("a.xml", text, "en", translation="S")
    assert lines == ["hyp", ""] and report.dropped.total() == 2


CATALOGUE = """msgid ""
msgstr ""
"Content-Type: text/plain; charset=ISO-8859-1\\n"
"Language: fr_FR\\n"
"Plural-Forms: nplurals=3; plural=(n==0 ? 0 : n==1 ? 1 : 2);\\n"

#, fuzzy
msgid "Shut"
msgstr "Ouvert"

msgid "Empty"
msgstr ""

#~ msgid "Old"
#~ msgstr "Vieux"

msgid "file"
msgid_plural "files"
msgstr[0] "aucun"
msgstr[1] "fichier"
msgstr[2] "fichiers"

msgctxt "season"
msgid "Hot\\n"
"\\"summer\\""
msgstr "Été\\tchaud"
#the end
"""


def test_po(converted):
    lines, report = converted("a.po", CATALOGUE.encode("latin-1"), "fr,en")
    assert lines == ["fichier\tfile", "fichiers\tfiles", 'Été chaud\tHot "summer"']
    assert report.dropped == {"fuzzy": 1, "untranslated": 1, "obsolete": 1}


def test_po_keeps_line_separators_as_text(converted):
    assert converted("a.po", 'msgid "a\u2028b"\nmsgstr "c\x0cd"\n')[0] == ["a\u2028b\tc\x0cd"]


@pytest.mark.parametrize(
    ("content", "langs", "message"),
    [
        (CATALOGUE.encode("latin-1"), "en,de", "its languages are en, fr-FR"),
        (CATALOGUE.encode(), "", "use --encoding utf-8"),
        ('msgid "a"\nmsgstr "cut sho', "", "line 2: a string has no closing quote"),
        ('msgid "a"\nrubbish\n', "", "line 2: not valid PO"),
    ],
)
def test_bad_po(converted, content, langs, message):
    with pytest.raises(DataError, match=message):
        converted("a.po", content, langs)


def test_po_escapes_are_bytes_in_its_charset(converted):
    message = r'msgid "Caf\303\251 \x41\042 \\303"' + '\nmsgstr "x"\n'
    assert converted("a.po", message)[0] == ['Café A" \\303\tx']
    header = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=ISO-8859-1\\n"\n\n'.replace('r "C', 'r ""\n"C')
    assert converted("a.po", header + 'msgid "Caf\\351"\nmsgstr "x"\n')[0] == ["Café\tx"]
    with pytest.raises(DataError, match="line 1: its escaped bytes are not utf-8"):
        converted("a.po", 'msgid "Caf\\351"\nmsgstr "x"\n')


def test_a_po_modifier_names_the_script(converted):
    catalogue = 'msgid ""\nmsgstr "Language: sr_RS@latin\\n"\n\nmsgid "Yes"\nmsgstr "Da"\n'
    for langs in ("en,sr", "en,sr-Latn", ""):
        assert converted("a.po", catalogue, langs)[0] == ["Yes\tDa"]
    assert converted("a.po", catalogue)[1].details["languages"] == ["en", "sr-Latn-RS"]
    for name, content in (("a.po", catalogue), ("a.tmx", tmx(tu(en="Yes", sr_Latn="Da")))):
        with pytest.raises(DataError, match="has no sr-Cyrl"):
            converted(name, content, "en,sr-Cyrl")


def test_a_compiled_catalogue(tmp_path):
    file = tmp_path / "a.mo"
    polib.pofile(CATALOGUE.replace("#the end", "")).save_as_mofile(file)
    records = po.read_mo(Document("a.mo", file, Choices(("fr", "en"))))
    assert sorted(records) == [["fichier", "file"], ["fichiers", "files"], ["Été\tchaud", 'Hot\n"summer"']]
    for data in (file.read_bytes()[:30], file.read_bytes()[:-5], b"not a catalogue"):
        with pytest.raises(DataError, match="is damaged"):
            po.read_mo(Document("a.mo", write(tmp_path / "b.mo", data), Choices()))
