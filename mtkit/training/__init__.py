"""The one trainer: its loop, schedule, validation, data, optimizer and distributed training."""
