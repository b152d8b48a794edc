"""Moses-style tokenisation and detokenisation."""

from mtkit.text.tokens.detokenizer import Detokenizer
from mtkit.text.tokens.rewriting import EachSide
from mtkit.text.tokens.tokenizer import Tokenizer

__all__ = ["Detokenizer", "EachSide", "Tokenizer"]
