"""Numbers that are written as words. A translator may write "trois" for 3, and "XIXe" for 19th."""

import re
import unicodedata
from collections import Counter
from functools import cache
from itertools import product

_VALUES = (*range(21), 30, 40, 50, 60, 100, 1000)
# One word for each value, with its variants after slashes.
_WORDS = {
    "en": "zero one/first/once two/second/twice/both three/third four/fourth five/fifth six/sixth seven/seventh "
    "eight/eighth nine/ninth ten/tenth eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen "
    "twenty thirty forty fifty sixty hundred thousand",
    "fr": "zéro un/une/premier/première deux/deuxième/seconde trois/troisième quatre/quatrième cinq/cinquième "
    "six/sixième sept/septième huit/huitième neuf/neuvième dix/dixième onze douze treize quatorze quinze seize "
    "dix-sept dix-huit dix-neuf vingt/vingtaine trente/trentaine quarante/quarantaine cinquante/cinquantaine "
    "soixante/soixantaine cent/centaine mille/millier",
    "de": "null ein/eine/eins/einen/einem/einer/erste/ersten zwei/zweite/zweiten drei/dritte/dritten vier fünf sechs "
    "sieben acht neun zehn elf zwölf dreizehn vierzehn fünfzehn sechzehn siebzehn achtzehn neunzehn zwanzig dreißig "
    "vierzig fünfzig sechzig hundert tausend",
    "es": "cero uno/una/primero/primera dos/segundo/segunda tres/tercero cuatro cinco seis siete ocho nueve diez once "
    "doce trece catorce quince dieciséis diecisiete dieciocho diecinueve veinte treinta cuarenta cincuenta sesenta "
    "cien mil",
    "it": "zero uno/primo/prima due/secondo tre/terzo quattro cinque sei sette otto nove dieci undici dodici tredici "
    "quattordici quindici sedici diciassette diciotto diciannove venti trenta quaranta cinquanta sessanta cento mille",
    "pt": "zero um/uma dois/duas três quatro cinco seis sete oito nove dez onze doze treze catorze quinze dezesseis "
    "dezessete dezoito dezenove vinte trinta quarenta cinquenta sessenta cem mil",
    "roman": "nulla I II III IV V VI VII VIII IX X XI XII XIII XIV XV XVI XVII XVIII XIX XX XXX XL L LX C M",
}
_WORD = re.compile(r"\b[IVXL]+(?=e?\b)|(?i:dix-(?:sept|huit|neuf))|[〇一二三四五六七八九十]|[^\W\d_〇-鿿]+")
_COMPOUND = re.compile(r"\b(\w++)(?:[- ]et[- ]| y | e |-)(?=(\w+))")


@cache
def _table() -> dict[str, set[str]]:
    table: dict[str, set[str]] = {"XXI": {"21"}}
    for words in _WORDS.values():
        for value, variants in zip(_VALUES, words.split(), strict=True):
            for word in variants.split("/"):
                table.setdefault(word, set()).add(str(value))
    for numeral in "〇一二三四五六七八九十":
        table[numeral] = {str(int(unicodedata.numeric(numeral)))}
    return table


def spelled_values(text: str) -> Counter[str]:
    """The values that the words of a text can have, in any of the languages listed here."""
    table = _table()
    values = Counter[str]()
    for word in _WORD.findall(text):
        values.update(table.get(word if word in table else word.lower(), ()))
    for first, second in _COMPOUND.findall(text.lower()):  # twenty-seven, vingt et un
        for tens, units in product(table.get(first, ()), table.get(second, ())):
            if tens in ("20", "30", "40", "50", "60") and int(units) < 20:
                values[str(int(tens) + int(units))] += 1
    return values
