"""What the fairseq and OpenNMT-py adapters share: the toolkit's process, and its engine for the training loop."""
