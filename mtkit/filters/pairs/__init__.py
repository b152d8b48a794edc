"""Is this pair a translation? A model learnt from the user's corpus, and filters on any scorer."""
