"""The short forms of English chat. The table is model-written. Text in other languages seldom matches it."""

import re
from random import Random

SHORT_FORMS = {
    "a lot": "alot",
    "about": "abt",
    "and": "&",
    "are": "r",
    "because": "bc cuz cause",
    "before": "b4",
    "boyfriend": "bf",
    "by the way": "btw",
    "definitely": "def",
    "girlfriend": "gf",
    "going to": "gonna",
    "got to": "gotta",
    "i don't know": "idk dunno",
    "in my opinion": "imo",
    "information": "info",
    "kind of": "kinda",
    "little": "lil",
    "message": "msg",
    "minutes": "mins",
    "of course": "ofc",
    "okay": "ok k",
    "people": "ppl",
    "please": "pls plz",
    "pictures": "pics",
    "probably": "prob prolly",
    "really": "rly",
    "right now": "rn",
    "something": "smth sth",
    "sorry": "sry",
    "sort of": "sorta",
    "thank you": "ty thx",
    "thanks": "thx",
    "them": "em",
    "though": "tho",
    "through": "thru",
    "to be honest": "tbh",
    "tomorrow": "tmrw",
    "trying to": "tryna",
    "until": "til",
    "very": "v",
    "want to": "wanna",
    "what": "wat wut",
    "with": "w w/",
    "without": "w/o",
    "years": "yrs",
    "yes": "yeah yep ya",
    "you": "u",
    "you're": "ur",
    "your": "ur",
}
RATE = 0.6  # of the words that have a short form

_WORDS = "|".join(sorted(SHORT_FORMS, key=len, reverse=True))
_LONG_FORM = re.compile(rf"(?<![\w'-])(?:{_WORDS})(?![\w'-])", re.IGNORECASE | re.ASCII)


def abbreviate(text: str, random: Random) -> str:
    def shorten(match: re.Match[str]) -> str:
        return random.choice(SHORT_FORMS[match[0].lower()].split()) if random.random() < RATE else match[0]

    return _LONG_FORM.sub(shorten, text)
