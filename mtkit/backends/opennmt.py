"""OpenNMT-py 3.5: a job as its text files, its configuration and the arguments of onmt_train."""

import json
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from mtkit.backends.toolkit.adapter import PARENT
from mtkit.backends.toolkit.backend import SHARED_CAPABILITIES, ToolkitBackend
from mtkit.errors import UsageError
from mtkit.external.environment import Environment
from mtkit.models.capabilities import Capability
from mtkit.models.config import Settings
from mtkit.training.distributed import ranks
from mtkit.training.job import Job

_BLOCK = 20_000  # pairs written at a time
_BUCKET = 262_144  # pairs sorted by length at a time: OpenNMT-py's default


class OpenNMT(ToolkitBackend):
    name = "opennmt"
    capabilities = SHARED_CAPABILITIES | {Capability.RECURRENT}
    environment = Environment(
        name,
        "OpenNMT-py",
        "3.5.1",
        pins="ConfigArgParse==1.10.2 pyonmttok==1.38.1 pyahocorasick==2.3.1 RapidFuzz==4.0.1 six==1.17.0",
    )
    program = "onmt_train"
    data_files = "vocabulary.txt, and train.src and train.tgt: shuffled text, split into subwords"
    parallelism = "each reads its share of the lines, and OpenNMT-py's trainer sums the gradients"
    scheduler = "-decay_method"
    learning_rate_options = "learning_rate warmup_steps learning_rate_decay start_decay_steps decay_steps"
    architecture_options = (
        r"(enc_|dec_)?layers|heads|hidden_size|word_vec_size|transformer_ff|pos_ffn_activation_fn|layer_norm|norm_eps"
        r"|add_qkvbias|add_ffnbias|max_relative_positions|relative_positions_buckets|rotary_\w+|position_encoding\w*"
        r"|multiquery|num_kv|parallel_residual|shared_layer_norm"
    )
    reserved_options = MappingProxyType(
        {
            "train_steps single_pass": "use --steps or --minutes",
            "early_stopping early_stopping_criteria valid_metrics valid_steps save_checkpoint_steps": (
                "use --dev, and --set metric=, validate_every= or patience="
            ),
            "save_model save_format train_from reset_optim keep_checkpoint": (
                "mtkit keeps the checkpoints and resumes them"
            ),
            "average_decay": "use --set average_checkpoints=",
            "rnn_type input_feed global_attention global_attention_function": (
                "use --set architecture=, attention= or input_feeding="
            ),
            "config data src_vocab tgt_vocab num_workers bucket_size_init": "mtkit writes and feeds the data",
            "model_dtype": "use --set precision=",
            "gpu_ranks world_size parallel_mode gpu_backend master_ip master_port": (
                "use --set device=; for several processes, run mtkit under torchrun"
            ),
        }
    )

    def write_data(self, job: Job, pieces: Sequence[str], folder: Path) -> None:
        (folder / "vocabulary.txt").write_text("".join(f"{piece}\n" for piece in pieces[4:]), "utf-8")
        words = np.array([piece.encode() for piece in pieces], object)
        # OpenNMT-py reads in file order, so a corpus of one domain after another must be shuffled first.
        order = np.random.default_rng(job.seed % 2**31).permutation(len(job.corpus))
        with (folder / "train.src").open("wb") as sources, (folder / "train.tgt").open("wb") as targets:
            for pairs in np.split(order, range(_BLOCK, len(order), _BLOCK)):
                tokens, ends = words[job.corpus.take(pairs)].tolist(), job.corpus.lengths(pairs).cumsum().tolist()
                lines = [b" ".join(tokens[start:end]) + b"\n" for start, end in pairwise([0, *ends])]
                sources.writelines(lines[0::2])
                targets.writelines(lines[1::2])

    def configuration(self, job: Job) -> dict[str, str]:
        s, processes = job.settings, ranks.count()
        options = {
            "data": {"corpus": {"path_src": "data/train.src", "path_tgt": "data/train.tgt"}},
            "src_vocab": "data/vocabulary.txt",
            "src_vocab_size": 0,  # no limit
            "vocab_size_multiple": 1,
            "share_vocab": True,
            **(_recurrent(s) if s.recurrent else _transformer(s)),
            "enc_layers": s.encoder_layers,
            "dec_layers": s.decoder_layers,
            "hidden_size": s.width,
            "word_vec_size": s.embedding_size,
            "share_embeddings": True,
            "share_decoder_embeddings": s.embedding_size == s.width,
            "dropout": [s.dropout],
            "attention_dropout": [s.attention_dropout],
            "label_smoothing": s.label_smoothing,
            "optim": "adam",
            "adam_beta2": s.adam_beta2,
            "learning_rate": s.learning_rate,
            "max_grad_norm": s.clip_norm,
            "batch_type": "tokens",
            "batch_size": max(1, s.batch_tokens // processes),
            "accum_count": [s.accumulate],
            "normalization": "tokens",
            "bucket_size": max(1, min(_BUCKET, len(job.corpus)) // processes),
            "num_workers": 0,
            "seed": job.seed % 2**31 + 1,  # 0 would mean unseeded
            "train_steps": 0,  # no limit
            "save_model": "checkpoints/unfinished",
            "save_checkpoint_steps": 0,
            "override_opts": True,  # or a parent's dropout would replace the job's
        }
        return {"config.yaml": "".join(f"{name}: {json.dumps(value)}\n" for name, value in options.items())}

    def arguments(self, job: Job, checkpoint: str | None) -> list[str]:
        if checkpoint:
            return ["-config", "config.yaml", "-train_from", checkpoint]
        if job.parent:
            return ["-config", "config.yaml", "-train_from", PARENT, "-reset_optim", "all"]
        return ["-config", "config.yaml"]

    def device_arguments(self, job: Job, gpu: bool) -> list[str]:
        precision = "fp32" if job.settings.precision == "fp32" else "fp16"
        return ["-gpu_ranks", "0", "-model_dtype", precision] if gpu else []


def _transformer(s: Settings) -> dict[str, Any]:
    return {
        "encoder_type": "transformer",
        "decoder_type": "transformer",
        "self_attn_type": "scaled-dot",  # the only kind that CTranslate2 converts
        "transformer_ff": s.feed_forward,
        "heads": s.heads,
        "pos_ffn_activation_fn": s.activation,
        "position_encoding": True,
        "norm_eps": 1e-5,  # what the export will use, whatever is set here
        "param_init": 0,
        "param_init_glorot": True,
    }


def _recurrent(s: Settings) -> dict[str, Any]:
    if s.encoder_layers != s.decoder_layers:
        raise UsageError(
            f"OpenNMT-py needs as many recurrent encoder_layers as decoder_layers, not {s.encoder_layers} and "
            f"{s.decoder_layers}; set both, or use --backend native"
        )
    return {
        "encoder_type": "brnn" if s.bidirectional_encoder else "rnn",
        "decoder_type": "rnn",
        "rnn_type": s.architecture.upper(),
        "global_attention": "general" if s.attention else "none",
        "input_feed": int(s.input_feeding),
        "param_init": 0.1,
    }


backend = OpenNMT()
