"""Documents to sentences, and two documents to pairs."""
