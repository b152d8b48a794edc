"""The bases of the position encodings, which training and every runtime must agree on."""

SINUSOID_BASE = 10_000
ROTARY_BASE = 100  # of RoPE; sentences are short, so with the usual 10,000 most dimensions would barely rotate
