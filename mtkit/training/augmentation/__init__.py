"""Data augmentation on the fly: a share of the training pairs is rewritten, differently in each epoch."""
