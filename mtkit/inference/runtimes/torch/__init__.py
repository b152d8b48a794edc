"""mtkit's own networks in torch, for GPUs and for validation during training."""
