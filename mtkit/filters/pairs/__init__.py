"""Parallel sentence scoring: a classifier trained on the user's corpus, other scorers, and filters that use them."""
