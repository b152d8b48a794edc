"""What differs between the kinds of torch model that the trainer can train."""
