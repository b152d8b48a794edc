"""MkDocs hooks that make a page look as it does on GitHub."""

import re


def on_page_content(html, **_):
    r"""GitHub needs \| for a pipe in a table, even in code. Python-Markdown would show the backslash."""
    return re.sub(r"<table>.*?</table>", lambda table: table[0].replace(r"\|", "|"), html, flags=re.S)
