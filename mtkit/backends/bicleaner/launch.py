"""Runs in Bicleaner's environment: `launch.py LANGID MODULE ARGUMENTS`, with an empty LANGID for none.

Bicleaner would download a language identifier, whatever rules are on. It is given the user's file instead.
"""

import importlib
import sys


def main() -> None:
    import fasttext
    from fastspell import FastSpell

    langid, module = sys.argv[1:3]
    model = fasttext.load_model(langid) if langid else None
    FastSpell.download_fasttext = lambda self: setattr(self, "model", model)
    sys.argv = sys.argv[2:]
    sys.exit(importlib.import_module(module).main())


if __name__ == "__main__":
    main()
