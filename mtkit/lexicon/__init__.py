"""Word-level models: word alignment, n-gram language models, and word vectors."""
