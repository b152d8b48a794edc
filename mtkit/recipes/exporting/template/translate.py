"""Translate UTF-8 text, one line out for each line in: python translate.py < input.txt > output.txt"""

import json
import re
import runpy
import signal
import sys
import unicodedata
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import ctranslate2

FOLDER = Path(__file__).resolve().parent
SETTINGS = json.loads((FOLDER / "settings.json").read_bytes())
SPECIAL_TOKENS = set(SETTINGS["special_tokens"])
USES_BPE = (FOLDER / "bpe.codes").exists()
REPLACEABLE = re.compile("|".join(map(re.escape, sorted(SETTINGS["replacements"], key=len, reverse=True))))
SENTENCE_END = re.compile(r"[.!?…؟۔।॥።։။។](?: »|[\"'”’»)\]])? (?=(?:« |[\"'“‘„«(\[¿¡])?([^\W\d]))|[。！？]+[”」』）]?")


class Translator:
    def __init__(self, device: str = "cpu") -> None:
        self.model = ctranslate2.Translator(str(FOLDER / "model"), device, compute_type="auto")
        self.encode = load_subwords()
        self.restore_case = load_case_restorer()
        self.cased_words = set(SETTINGS["cased_words"] or ())
        self.usual_case = {word.lower(): word for word in reversed(SETTINGS["cased_words"] or ())}

    def translate(self, lines: list[str]) -> list[str]:
        """A line without letters is copied."""
        parts = [list(self.sources(line)) if any(map(str.isalpha, line)) else [] for line in lines]
        outputs = iter(self.search([tokens for sources in parts for _, tokens in sources]))
        translations = []
        for line, sources in zip(lines, parts, strict=True):
            text = " ".join(self.restore_case(sentence, decode(next(outputs))) for sentence, _ in sources)
            text = without_mask_tokens(text, line)
            translations.append(re.sub("(?<=[。！？]) ", "", text) or " ".join(line.split()))
        return translations

    def sources(self, line: str) -> Iterator[tuple[str, list[str]]]:
        """Each sentence and its tokens. One that is too long for the model is translated in parts."""
        text = unicodedata.normalize("NFC", line)
        text = re.sub(r"\s{2,}", " ", REPLACEABLE.sub(lambda match: SETTINGS["replacements"][match[0]], text))
        for sentence in filter(None, split_sentences(text.strip())):
            recased = self.truecase(sentence) if self.usual_case else sentence
            pieces = self.encode(recased.lower() if SETTINGS["lowercase"] else recased)
            for start in range(0, len(pieces), SETTINGS["max_source_length"]):
                part = pieces[start : start + SETTINGS["max_source_length"]]
                yield sentence, [*SETTINGS["source_prefix"], *part, *SETTINGS["source_suffix"]]

    def truecase(self, sentence: str) -> str:
        """Give the first word its usual case, and also each word whose case the model has not seen."""
        first = re.search(r"\w", sentence)

        def recase(match: re.Match[str]) -> str:
            word, is_first = match[0], first and first.start() == match.start()
            if word in self.cased_words and not (is_first and word[1:] == word[1:].lower()):
                return word
            if is_first and word.lower() not in self.usual_case and (head := re.match(r"\w+(?=['’])", word)):
                return self.usual_case.get(head[0].lower(), head[0].lower()) + word[head.end() :]
            return self.usual_case.get(word.lower(), word)

        return re.sub(r"\w(?:\S*\w)?", recase, sentence)

    def search(self, sources: list[list[str]]) -> list[list[str]]:
        prefix, longest = SETTINGS["target_prefix"], max(map(len, sources), default=0)
        results = self.model.translate_batch(
            sources,
            [prefix] * len(sources) if prefix else None,
            max_batch_size=512,
            batch_type="tokens",
            beam_size=SETTINGS["beam_size"],
            num_hypotheses=SETTINGS["beam_size"],
            length_penalty=0,  # with a penalty, CTranslate2 can stop before the best hypothesis has ended
            max_input_length=0,
            min_decoding_length=len(prefix) + 1,
            max_decoding_length=min(SETTINGS["max_output_length"], SETTINGS["max_length_ratio"] * longest + 10),
            disable_unk=True,
            return_scores=True,
            return_end_token=True,
        )
        return [max(zip(one.hypotheses, one.scores, strict=True), key=penalised_score)[0] for one in results]


def penalised_score(hypothesis: tuple[list[str], float]) -> float:
    tokens, log_probability = hypothesis
    return log_probability / len(tokens) ** SETTINGS["length_penalty"]


def without_mask_tokens(translation: str, source: str) -> str:
    """Training teaches the model to copy tokens such as X1, and a weak model may invent one."""
    return re.sub(r" ?\b(X\d+)\b", lambda token: token[0] if token[1] in source.upper() else "", translation)


def split_sentences(text: str) -> Iterator[str]:
    start = 0
    for end in SENTENCE_END.finditer(text):
        word = re.split(r"[^\w.]", text[max(start, end.start() - 20) : end.start()])[-1]
        is_initial = word[-1:].isupper() and word[-2:-1] in ("", ".")
        is_ordinal = word.isdigit() and len(word) < 3 and (SETTINGS["ordinal_stops"] or end.start() == len(word))
        is_abbreviation = end[0] == ". " and (is_initial or is_ordinal or word in SETTINGS["abbreviations"])
        if not is_abbreviation and not (end[1] or "").islower():
            yield text[start : end.end()].strip()
            start = end.end()
    yield text[start:].strip()


def load_case_restorer() -> Callable[[str, str], str]:
    """For a model that reads lower case, a function that gives copied names their capitals again."""
    file = FOLDER / "copied_case.py"
    return runpy.run_path(str(file))["with_source_case"] if file.exists() else lambda source, translation: translation


def load_subwords() -> Callable[[str], list[str]]:
    if USES_BPE:
        return load_bpe()
    if (FOLDER / "tokenizer.json").exists():
        import tokenizers

        tokenizer = tokenizers.Tokenizer.from_file(str(FOLDER / "tokenizer.json"))
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True
        return lambda text: as_text(tokenizer.encode(text, add_special_tokens=False).tokens)
    import sentencepiece

    model = sentencepiece.SentencePieceProcessor(model_proto=(FOLDER / "sentencepiece.model").read_bytes())
    return lambda text: as_text(model.encode(text, out_type=str))


def as_text(pieces: list[str]) -> list[str]:
    """Split a piece that looks like a special token, or that holds a character which fine-tuning added."""
    added = set(SETTINGS["added_characters"])
    return [part for piece in pieces for part in (piece if piece in SPECIAL_TOKENS or added & set(piece) else [piece])]


def load_bpe() -> Callable[[str], list[str]]:
    from subword_nmt.apply_bpe import BPE

    with (FOLDER / "bpe.codes").open(encoding="utf-8") as codes:
        bpe = BPE(codes)
    known = set(json.loads((FOLDER / "model" / "shared_vocabulary.json").read_bytes())) - SPECIAL_TOKENS

    def spelled(piece: str) -> Iterator[str]:
        for letter in piece.removesuffix("@@"):
            yield from [f"{letter}@@"] if f"{letter}@@" in known else (f"<0x{byte:02X}>" for byte in letter.encode())
        if not piece.endswith("@@"):
            yield "</w>"

    return lambda text: [
        part
        for piece in bpe.segment_tokens(text.split(" "))
        for part in ([piece] if piece in known else spelled(piece))
    ]


def decode(tokens: list[str]) -> str:
    text = b"".join(as_bytes(token) for token in tokens if token not in SPECIAL_TOKENS).decode(errors="ignore")
    text = re.sub(r"[\t-\r\x1c-\x1f\x85\u2028\u2029]", " ", text).strip()
    if SETTINGS["cased_words"] is not None:
        text = re.sub(r"^(\W*)(\w)(?![A-Z])", lambda match: match[1] + match[2].title(), text)
    for pattern, space in SETTINGS["no_break_spaces"].items():
        text = re.sub(pattern, space, text)
    return text


def as_bytes(token: str) -> bytes:
    if re.fullmatch("<0x[0-9A-F]{2}>", token):
        return bytes.fromhex(token[3:5])
    if USES_BPE:
        return (token.removesuffix("@@") if token.endswith("@@") else token.replace("</w>", "") + " ").encode()
    return token.replace("▁", " ").encode()


def read_lines() -> Iterator[str]:
    for number, line in enumerate(sys.stdin.buffer, 1):
        try:
            yield line.decode("utf-8-sig")
        except UnicodeDecodeError:
            sys.exit(f"Line {number} is not UTF-8; save the input as UTF-8.")


def main() -> None:
    if len(sys.argv) > 1:
        sys.exit(__doc__)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C stops it at once, even in the middle of a batch
    translator, lines = Translator(), read_lines()
    while batch := list(islice(lines, 1 if sys.stdin.isatty() else 2000)):
        sys.stdout.buffer.write("".join(f"{text}\n" for text in translator.translate(batch)).encode())
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
