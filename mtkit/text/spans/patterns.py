"""The regular expressions for protected spans.

An alternative that starts with a run of characters may start only where the run does, and every run that may fail is
bounded or possessive. So matching takes linear time.
"""

import re

_ATTRIBUTE = r"""\s++[\w:.@-]++(?:\s*+=\s*+(?:"[^"]{0,4000}+"|'[^']{0,4000}+'|[^\s<>"']++))?+"""
_TAG = rf"""
    </?(?:[A-Za-z][\w:.-]*+|\d{{1,2}})(?:{_ATTRIBUTE}){{0,100}}+\s*+/?>
    | <!--(?:(?!<!--|-->).)*+--> | <!\[CDATA\[ | \]\]> | <[!?][A-Za-z][^<>]*+>
"""

_URL_CHARACTER = r"""[^\s<>"`()\[\]«»“”„‘’…\u3000-\u303f\uff00-\uff65\U0001f000-\U0001faff]"""
_URL_REST = rf"(?:{_URL_CHARACTER}|\({_URL_CHARACTER}*+\)|\[{_URL_CHARACTER}*+\])*(?<![.,;:!?'])"
_URL = rf"""
    (?<![A-Za-z0-9_.+-]) (?:
        (?:[A-Za-z][A-Za-z0-9+]*+://|(?i:www\.|mailto:)(?=\w)){_URL_REST}
        | (?:[A-Za-z0-9-]++\.){{1,8}} (?:[a-z]{{2,24}}+(?::\d++)?/{_URL_REST}|(?:com|org|net|edu|gov|io|eu)\b(?!@))
    )
"""
_ADDRESS = r"(?<![\w.+-]) [\w.+-]++@[\w-]++(?:\.[\w-]++)++"

_NAME = r"\.{0,2}+[\w*-]++(?:\.[\w*-]++)*+"
_EXTENSIONS = (
    "txt|csv|tsv|json|xml|html?|md|pdf|docx?|xlsx?|pptx?|odt|png|jpe?g|gif|svg|zip|gz|tar|py|js|css|sh|exe|dll|"
    "ya?ml|toml|ini|cfg|conf|log|po|mp[34]"
)
_PATH = rf"""
    (?<![^\s("'«“‘=>\[]) (?:~|\.\.?)?(?:/{_NAME})++/?
    | (?:\b[A-Za-z]:|(?<![\w\\])\\(?=\\\w++\\))(?:\\{_NAME})++\\?
    | (?<![\w./*\\-]) (?=[\w./*\\-]{{1,200}}+(?![\w./*\\-])) [\w./*\\-]+\.(?:{_EXTENSIONS})\b
"""

_CONVERSION = r"%(?:\d++\$|\([\w.]++\)|<\w++>)?[-+\#']?(?:\d++|\*)?(?:\.(?:\d++|\*))?(?:hh?|ll?|z)?[A-Za-z@]"
_PLACEHOLDER = rf"""
    %[A-Z][A-Z_0-9]++%? | %% | (?<!\d){_CONVERSION} | (?!%-){_CONVERSION}(?![a-z]) | %\d\d?+(?!\d|[.,]\d)
    | \{{\{{\{{[^{{}}]*+\}}\}}\}} | \$?\{{\{{[^{{}}]*+\}}\}} | \{{%[^{{}}]*+\}}
    | [$%\#]?\{{[^{{}}\s]*+\}} | \$\{{[^{{}}]*+\}} | \{{\s*+[$-]?[\w.]++\s*+\}}
    | \{{\s*+\w++\s*+,\s*+(?:number|date|time|spellout|ordinal|duration)\b[^{{}}]*+\}}
    | \$\([\w.-]++\) | (?<![A-Z])\$[A-Za-z_]\w*+(?:\$(?!\w))? | \$\d(?!\w|[.,]\d|\s(?:[mb]|tr)illion)
    | \#[A-Z][A-Z_0-9]*+\# | \\[nrt]
"""
_CODE = r"(?<![\w:]) (?::[a-z]++){1,2}:`[^`]++` | (?<!`)(?P<ticks>`{1,3}+)[^`]++(?P=ticks)(?!`)_{0,2}"
_IDENTIFIER = r"""
    (?<![\w/&]) [@\#][^\W\d]\w*+                            # @name, #topic
    | (?<![^\s("'\[|]) --[a-z][a-z0-9]*+(?:-[a-z0-9]++)*+   # --dry-run
    | (?<!\w) (?:__\w++|[A-Za-z][A-Za-z0-9]*+_\w++)(?:\(\))?  # user_id
    | (?<![\w:]) [A-Za-z]\w*+(?:::[A-Za-z_]\w*+)++(?:\(\))?  # std::vector
    | (?<![\w.]) [A-Za-z][\w.]*+\(\)                        # os.getcwd()
"""

_PICTOGRAPH = r"[\U0001f000-\U0001faff\u2600-\u27bf\u2b00-\u2bff\u231a-\u23ff]"
_MODIFIERS = r"[\ufe0e\ufe0f\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]*+"
_EMOJI = rf"""
    [\U0001f1e6-\U0001f1ff]{{2}} | [0-9\#*]\ufe0f?\u20e3
    | (?:{_PICTOGRAPH}|[\xa9\xae\u203c-\u3299](?=\ufe0f)){_MODIFIERS}(?:\u200d[^\w\s]{_MODIFIERS})*+
"""
_ENTITY = r"&(?:amp;)*(?:[A-Za-z][A-Za-z0-9]{1,31}|\#\d{1,7}|\#[xX][0-9A-Fa-f]{1,6});"

# The name of each group is the kind of its span.
SPAN = re.compile(
    rf"""
    (?P<tag>{_TAG}) | (?P<code>{_CODE}) | (?P<url>{_URL}) | (?P<address>{_ADDRESS}) | (?P<path>{_PATH})
    | (?P<placeholder>{_PLACEHOLDER}) | (?P<entity>{_ENTITY}) | (?P<identifier>{_IDENTIFIER}) | (?P<emoji>{_EMOJI})
    | (?P<colour>\x1b\[[0-9;]*+m)
    """,
    re.VERBOSE | re.DOTALL,
)
