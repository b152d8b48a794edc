"""Simple inflection: the regular endings that a word of a glossary term may take in a text."""

import re
from functools import cache, lru_cache

MIN_STEM = 2  # letters
MIN_GUESSED_STEM = 4  # in a language that has no rules here
MAX_GUESSED_ENDING = 3

# Each rule is an ending of the base form, a colon, and the endings that may replace it. "-" is no ending.
_NOUNS = {
    "ca": "-:s,os,a,es a:es",
    "cs": "-:u,e,ě,em,y,ů,ům,ech,i,a a:y,ě,e,u,ou,ám,ách,ami o:a,u,em,ech ý:á,é,ého,ému,ým,ých,ou í:ího,ím,ích",
    "da": "-:en,et,er,erne,e,ene,s e:en,et,er,erne",
    "de": "-:e,en,n,s,es,er,ern,em,nen e:er,es,em",
    "en": "-:s s:ses x:xes z:zes h:hes o:oes y:ies f:ves fe:ves is:es ex:ices ix:ices",
    "es": "-:s,es o:a,as z:ces ón:ones",
    "fr": "-:s é:ée,ées i:ie,ies u:ue,ues,ux t:te,tes l:le,les d:de,des n:ne,nes,nne,nnes al:aux el:elle,elles "
    "if:ive,ives er:ère,ères eux:euse,euses s:se,ses",
    "it": "o:i,a,e a:e,i e:i io:i co:chi,che ca:che go:ghi ga:ghe",
    "nb": "-:en,et,er,ene,a,e,s e:en,et,er,ene,a",
    "nl": "-:s,en,n,e,eren",
    "pl": "-:u,a,owi,em,ie,y,i,ów,om,ami,ach a:y,i,ie,ę,ą,e,om,ami,ach o:a,u,em,ie,ami,ach e:a,u,em,ami,ach "
    "y:a,e,ego,ej,ym,ych,ą",
    "pt": "-:s,es o:a,as ão:ões,ães l:is m:ns",
    "ru": "-:а,у,ом,е,ы,и,ов,ам,ами,ах а:ы,и,е,у,ой,ам,ами,ах,- я:и,е,ю,ей,й,ям,ями,ях о:а,у,ом,е,ам,ами,ах,- "
    "е:я,ю,ем,и,й,ям,ями,ях ь:я,ю,ем,е,и,ью,ей,ям,ями,ях ый:ая,ое,ые,ого,ому,ым,ом,ой,ую,ых,ыми "
    "ий:ая,ое,ие,ого,ому,им,ом,ой,ую,их,ими ая:ой,ую,ые,ых,ым,ыми ое:ого,ому,ым,ом,ые,ых",
    "sv": "-:en,et,er,ar,erna,arna,n,na,s,a,t a:an,or,orna e:en,ar,arna",
}
_PLURALS = {  # the first rule that fits is applied
    "en": "ay:ays ey:eys oy:oys y:ies x:xes ch:ches sh:shes -:s",
    "es": "ón:ones z:ces a:as e:es o:os i:is u:us -:es",
    "fr": "x:x z:z al:aux au:aux eu:eux -:s",
    "pt": "ão:ões l:is m:ns r:res z:zes -:s",
}
_VERBS = {
    "de": "en:e,t,st,et,te,ten",
    "en": "-:ed,ing e:ed,ing y:ied",
    "es": "ar:a,an,e,en,ado,ada,ados,adas,ando er:e,en,a,an,ido,ida,idos,idas ir:e,en,a,an,ido,ida,idos,idas",
    "fr": "er:e,es,ent,ez,ons,é,ée,és,ées,ant,era,eront ir:it,is,i,ie,ies,issez,issent,issant",
    "it": "are:a,ano,ato,ata,ati,ate,ando ire:isce,ito,ita,iti,ite",
    "nl": "en:t,-",
    "pt": "ar:a,am,e,em,ado,ada,ados,adas,ando er:e,em,a,ido,ida ir:e,em,a,ido,ida",
}

_PREPOSITIONS = re.compile(r" (?=(?:de|des|du|del|do|da|à|a|en|em|par|por|pour|para|sur|sans|avec) |d['’])")
_FRENCH_ELIDED = re.compile(r"(?i)\b(?:([ld])e|(l)a) \Z")


@lru_cache(maxsize=1 << 17)
def base_forms(word: str, language: str, verbs: bool = False) -> tuple[str, ...]:
    """The word itself, and then each word of which it may be a form. `word` is in lower case."""
    if not word.isalpha() and word.isascii():
        return (word,)
    if language not in _NOUNS:
        return word, *_guessed(word)
    forms = [
        word[: len(word) - len(ending)] + base
        for base, ending in _rules(language, verbs)
        if word.endswith(ending) and len(word) - len(ending) >= MIN_STEM
    ]
    # "its" is no form of "it".
    return tuple(dict.fromkeys([word, *(form for form in forms if len(form) > MIN_STEM)]))


def may_be_verb(word: str, language: str) -> bool:
    """Whether it has the ending of an infinitive. English has none."""
    return language != "en" and word.endswith(tuple(base for base, _ in _parsed(_VERBS.get(language, ""))))


def plural(term: str, language: str) -> str:
    """The regular plural of a noun phrase. In other languages than these it is not predictable, and the term stays."""
    if language == "en":
        before, space, noun = term.rpartition(" ")
        return before + space + _plural_word(noun, language)
    if language not in ("fr", "es", "pt"):
        return term
    head, *complement = _PREPOSITIONS.split(term, maxsplit=1)  # the noun and its adjectives, and the rest
    return " ".join([*(_plural_word(word, language) for word in head.split(" ")), *complement])


def with_article(text: str, mask_token: str, term: str, language: str) -> str:
    """The text with the word before `mask_token` in the form that the term needs: l'ordre, an order."""
    found = re.search(rf"\b{mask_token}\b", text, re.IGNORECASE)
    if not found or not re.match("(?i)[aeiouàâéèêîôœ]", term):
        return text
    before = text[: found.start()]
    if language == "fr":
        before = _FRENCH_ELIDED.sub(lambda article: f"{article[1] or article[2]}'", before)
    elif language == "en" and term[0] not in "uU":
        before = re.sub(r"\b([Aa]) \Z", r"\1n ", before)
    return before + text[found.start() :]


def _plural_word(word: str, language: str) -> str:
    if not (word.isalpha() and word[1:].islower()) or word.endswith("s"):
        return word
    for ending, new in _parsed(_PLURALS[language]):
        if word.endswith(ending):
            return word.removesuffix(ending) + new
    return word


def _guessed(word: str) -> list[str]:
    """A short ending was added, and may have replaced a final vowel."""
    if "가" <= word[0] <= "힣":  # a Korean letter is a syllable, and particles are joined to the noun
        return [word[:-cut] for cut in (1, 2) if len(word) - cut >= MIN_STEM]
    stems = [word[:-cut] for cut in range(1, MAX_GUESSED_ENDING + 1) if len(word) - cut >= MIN_GUESSED_STEM]
    vowels = "aeioy" if word[0] < "ɐ" else "аяое"
    return stems + [stem + vowel for stem in stems[:2] for vowel in vowels]


@cache
def _rules(language: str, verbs: bool) -> list[tuple[str, str]]:
    return _parsed(_NOUNS[language]) + (_parsed(_VERBS.get(language, "")) if verbs else [])


@cache
def _parsed(rules: str) -> list[tuple[str, str]]:
    pairs = (rule.replace("-", "").split(":") for rule in rules.split())
    return [(base, ending) for base, endings in pairs for ending in endings.split(",")]
