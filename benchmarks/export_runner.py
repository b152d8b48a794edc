"""Translate standard input with an export, as its model card says: export_runner.py FORMAT PATH. It needs no mtkit."""

import os
import sys
import tempfile


def argos(path, lines):
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(dict.fromkeys(("XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"), home))
        import argostranslate.package
        import argostranslate.translate

        argostranslate.package.install_from_path(path)
        (package,) = argostranslate.package.get_installed_packages()
        return [argostranslate.translate.translate(line, package.from_code, package.to_code) for line in lines]


def transformers(path, lines):
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(path), AutoModelForSeq2SeqLM.from_pretrained(path)
    ordered, translations = sorted(set(lines), key=lambda line: (len(line), line)), {}
    for start in range(0, len(ordered), 16):
        batch = ordered[start : start + 16]
        output = model.generate(**tokenizer(batch, return_tensors="pt", padding=True))
        translations.update(zip(batch, tokenizer.batch_decode(output, skip_special_tokens=True), strict=True))
    return [translations[line] for line in lines]


if __name__ == "__main__":
    sources = sys.stdin.buffer.read().decode().split("\n")[:-1]
    outputs = {"argos": argos, "transformers": transformers}[sys.argv[1]](sys.argv[2], sources)
    sys.stdout.buffer.write("".join(f"{line}\n" for line in outputs).encode())
