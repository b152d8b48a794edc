"""Runs in Bicleaner's environment: `run_bicleaner.py LANGID MODULE ARGUMENTS`, with an empty LANGID for none.

Bicleaner would download a language identifier, whatever rules are on. It is given the user's file instead.
"""

import importlib
import sys


def main() -> None:
    import fasttext
    from fastspell import FastSpell
    from hardrules.hardrules import Hardrules

    langid, module = sys.argv[1:3]
    model = fasttext.load_model(langid) if langid else None
    FastSpell.download_fasttext = lambda self: setattr(self, "model", model)
    Hardrules.rule_pipeline["no_wrong_language"] = int(bool(langid))  # the classifier's --rules_config is broken
    sys.argv = sys.argv[2:]
    sys.exit(importlib.import_module(module).main())


if __name__ == "__main__":
    main()
