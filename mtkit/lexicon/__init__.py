"""What is learnt about words from counts: word alignment and n-gram models."""
