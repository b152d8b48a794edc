"""Subword models in SentencePiece's and subword-nmt's own formats."""
