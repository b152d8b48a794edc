"""What a backend can do, and so what a job or a setting can require of it."""

from enum import StrEnum


class Capability(StrEnum):
    # Kinds of job
    TRAIN = "train"  # from scratch
    RESUME = "resume"
    PARENT = "parent"  # from another model's weights
    TRANSFER = "transfer"  # from a parent with other languages
    MULTILINGUAL = "multilingual"
    DISTRIBUTED = "distributed"  # under torchrun
    TOOLKIT = "toolkit"  # it runs an outside program, so it takes --python and --backend-arg
    NEURAL = "neural"  # it trains by gradient steps, with the network and optimizer of the settings
    # Settings
    ADAPTER = "adapter"
    AUGMENTATION = "augmentation"
    BF16 = "bf16"
    EMBEDDINGS = "embeddings"
    LANGUAGE_EMBEDDINGS = "language-embeddings"
    LORA = "lora"
    MOVING_AVERAGE = "moving-average"
    MUON = "muon"
    ONLINE_BACKTRANSLATION = "online-backtranslation"
    PACKED_ROWS = "packed-rows"
    POST_NORM = "post-norm"
    RECURRENT = "recurrent"
    RMSPROP = "rmsprop"
    ROTARY = "rotary"
    SIMULTANEOUS = "simultaneous"
    SUBWORD_DROPOUT = "subword-dropout"
    TAGS = "tags"
