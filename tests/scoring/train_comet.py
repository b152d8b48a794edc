"""Runs in COMET's environment: `train_comet.py DATA FOLDER WIDTH LAYERS KIND...` trains a small model of each kind.

DATA is a CSV file with the columns src, mt, ref and score. A model is written to FOLDER/KIND. Its encoder is XLM-R
with the real tokenizer and the given size, and it starts from random weights.
"""

import sys
from pathlib import Path

from comet.models import ReferencelessRegression, RegressionMetric, UnifiedMetric
from pytorch_lightning import Trainer, seed_everything
from pytorch_lightning.loggers import CSVLogger
from transformers import AutoConfig, AutoTokenizer

BASE = "FacebookAI/xlm-roberta-base"
KINDS = {
    "reference": (RegressionMetric, {}),
    "reference-free": (ReferencelessRegression, {}),
    "unified": (UnifiedMetric, {"input_segments": ["mt", "src", "ref"], "word_layer": 1}),
}


def main(data, folder, width, layers, *kinds):
    width, encoder = int(width), str(Path(folder, "encoder").absolute())
    size = {"hidden_size": width, "intermediate_size": 4 * width, "num_attention_heads": max(2, width // 64)}
    AutoConfig.from_pretrained(BASE, num_hidden_layers=int(layers), **size).save_pretrained(encoder)
    AutoTokenizer.from_pretrained(BASE).save_pretrained(encoder)
    for kind in kinds:
        seed_everything(1)
        model_class, settings = KINDS[kind]
        model = model_class(
            pretrained_model=encoder,
            load_pretrained_weights=False,
            train_data=[data],
            validation_data=[data],
            hidden_sizes=[64],
            nr_frozen_epochs=0,
            keep_embeddings_frozen=True,
            learning_rate=3e-3,
            encoder_learning_rate=1e-4,
            batch_size=8,
            **settings,
        )
        logger = CSVLogger(folder, name="", version=kind)  # it writes hparams.yaml
        Trainer(accelerator="cpu", max_steps=10, limit_val_batches=0, logger=logger, enable_progress_bar=False).fit(
            model
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
