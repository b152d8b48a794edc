"""What a model is on disk and in memory: manifest, folder, settings, tokenizer and networks."""
