"""The anchors that Markdown renderers make from the text of headings, and the links that point to them."""

import re
import unicodedata
from collections import Counter
from urllib.parse import unquote

# An inline link, a link definition or an HTML link. Its address has no scheme, so it stays within the site.
_LOCAL_LINK = re.compile(r"""(?:\]\(|\]:|\bhref=["']?)\s{0,9}<?[^\s#:()<>"']{0,500}#([^\s()<>"']+)""")


def linked_anchors(text: str) -> set[str]:
    return {unquote(fragment).lower() for fragment in _LOCAL_LINK.findall(text)}


class HeadingAnchors:
    """Call it with each heading of a file in turn, since a repeated heading gets a number."""

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()

    def __call__(self, heading: str) -> set[str]:
        """The heading's anchor on GitHub, and that in MkDocs."""
        words = re.sub(r"[^\w\s-]", "", heading.strip().lower())
        github = re.sub(r"\s", "-", words)
        mkdocs = re.sub(r"[-\s]+", "-", unicodedata.normalize("NFKD", words).encode("ascii", "ignore").decode().strip())
        number = self._seen[github]
        self._seen[github] += 1
        return {f"{github}-{number}", f"{mkdocs}_{number}"} if number else {github, mkdocs}
