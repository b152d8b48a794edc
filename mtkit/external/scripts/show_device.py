"""Print the device that a toolkit in this environment would train on."""

import torch

print("cuda" if torch.cuda.is_available() else "cpu")
