"""Languages, the word table, tokens, casing and subwords."""
