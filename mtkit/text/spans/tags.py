"""What a tag means: its name, its partner, and whether it ends a sentence."""

import re
from collections import Counter
from collections.abc import Sequence

_NAME = re.compile(r"</?([\w:.-]*)")
_BLOCK = re.compile(
    r"</?(?:br|hr|p|div|li|[uod]l|d[dt]|t[dhr]|table|thead|tbody|caption|h[1-6]|option|title|section|article|header|"
    r"footer|nav|blockquote|pre|html|head|body|script|style|entry|row|note|step|cmd|info|shortdesc)[\s/>]|<!\[|\]",
    re.IGNORECASE,
)
# HTML names that are tags even with no end tag and no attribute value.
_HTML = re.compile(r"<(?:[abipsu]|em|strong|span|wbr|font|su[bp])>|<(?:input|img|video|audio|details)\s", re.IGNORECASE)
# Elements that hold code. XLIFF's <ph> has an id and holds code; DITA's has none and holds text.
_VERBATIM = re.compile(
    r"<(?:code|codeph|kbd|samp|tt|pre|script|style|filepath|bpt|ept|it)[\s>]|<ph\s[^>]*?\b(?:id|x)="
    r"""|<[^>]*?\s(?:translate=["']?no\b|class=["'][^"']*?\bnotranslate\b)""",
    re.IGNORECASE,
)


def tag_name(tag: str) -> str:
    match = _NAME.match(tag)
    return match[1].lower() if match else ""


def is_block(tag: str) -> bool:
    """No sentence continues across such a tag."""
    return bool(_BLOCK.match(tag))


def holds_code(tag: str) -> bool:
    return bool(_VERBATIM.match(tag))


def is_markup(tag: str) -> bool:
    """False for what may be words in angle brackets, such as `<file>`, unless an end tag shows otherwise."""
    return tag[1] in "/!?" or "=" in tag or tag.endswith("/>") or is_block(tag) or bool(_HTML.match(tag))


def partners(tags: Sequence[str]) -> dict[int, int]:
    """For each start tag that is closed, the index of its end tag. The pairs are well nested."""
    pairs: dict[int, int] = {}
    stack: list[tuple[str, int]] = []
    open_names = Counter[str]()
    for index, tag in enumerate(tags):
        name = tag_name(tag)
        if not name or tag.endswith("/>"):
            continue
        if tag[1] != "/":
            stack.append((name, index))
            open_names[name] += 1
            continue
        while open_names[name]:
            opened, start = stack.pop()
            open_names[opened] -= 1
            if opened == name:
                pairs[start] = index
                break
    return pairs
