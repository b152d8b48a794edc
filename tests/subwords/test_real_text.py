"""No line of NTREX, in any language, differs from the reference libraries' output."""

import io

import pytest
import sentencepiece
from subword_nmt.apply_bpe import BPE
from support import shared, shared_lines

from mtkit.streams import Source
from mtkit.text.subwords import BpeTrainer, SentencePieces


@pytest.fixture(scope="module")
def lines():
    names = sorted(file.name for file in shared("ntrex").glob("test.??.xz"))
    return [line for name in names for line in shared_lines(f"ntrex/{name}")[::8]]


@pytest.mark.parametrize("kind", ["unigram", "bpe"])
def test_sentencepiece(lines, kind):
    proto = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines[::4]), model_writer=proto, model_type=kind, vocab_size=5000, minloglevel=2
    )
    model = SentencePieces(proto.getvalue())
    model.cache_after = 0
    library = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
    assert model.encode(lines) == list(map(" ".join, library.encode(lines, out_type=str)))


def test_subword_nmt(lines):
    model, _ = BpeTrainer(3000).learn(Source.of(lines[::4]).blocks())
    assert model.encode(lines) == list(map(BPE(io.StringIO(model.as_bytes().decode())).process_line, lines))
