"""What the fairseq and OpenNMT-py adapters share: environments, child processes, and the training loop."""
