"""fairseq 0.12: a job as its binary data and the arguments of fairseq-train."""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import MappingProxyType

import numpy as np

from mtkit.backends.toolkit.adapter import PARENT
from mtkit.backends.toolkit.backend import SHARED_CAPABILITIES, ToolkitBackend
from mtkit.external.environment import Environment
from mtkit.models.capabilities import Capability
from mtkit.training.dataset import EncodedCorpus
from mtkit.training.distributed import ranks
from mtkit.training.job import Job

_BLOCK = 100_000  # pairs converted at a time
_FAIRSEQ_EOS, _FAIRSEQ_UNK = 2, 3  # fairseq's ids; from 4 on, they are the same as ours


class Fairseq(ToolkitBackend):
    name = "fairseq"
    capabilities = SHARED_CAPABILITIES | {Capability.POST_NORM}
    environment = Environment(
        name,
        "fairseq",
        "0.12.2",
        pins="omegaconf==2.0.6 hydra-core==1.0.7 antlr4-python3-runtime==4.8 bitarray==3.13.0 tqdm==4.70.2",
        build_pins="Cython==3.3.2 wheel==0.48.0 packaging==26.4",
    )
    program = "fairseq-train"
    data_files = "dict.{src,tgt}.txt and train.src-tgt.{src,tgt}.{bin,idx}, as fairseq-preprocess would write them"
    parallelism = "fairseq distributes the batches and sums the gradients"
    scheduler = "--lr-scheduler"
    learning_rate_options = "lr warmup-updates warmup-init-lr"
    architecture_options = (
        r"arch|activation-fn|layernorm-embedding|no-scale-embedding|no-token-positional-embeddings"
        r"|(en|de)coder-(layers|embed-dim|ffn-embed-dim|attention-heads|normalize-before|learned-pos)"
    )
    reserved_options = MappingProxyType(
        {
            "max-update max-epoch stop-time-hours stop-min-lr": "use --steps or --minutes",
            "patience eval-bleu best-checkpoint-metric valid-subset validate-interval validate-interval-updates "
            "save-interval save-interval-updates": "use --dev, and --set metric=, validate_every= or patience=",
            "save-dir restore-file finetune-from-model no-save no-save-optimizer-state reset-optimizer "
            "reset-dataloader keep-last-epochs keep-best-checkpoints": "mtkit keeps the checkpoints and resumes them",
            "cpu fp16 bf16 tpu": "use --set device= or precision=",
            "distributed-world-size distributed-rank distributed-backend distributed-init-method distributed-port "
            "device-id": "for several processes, run mtkit under torchrun",
        }
    )

    def write_data(self, job: Job, pieces: Sequence[str], folder: Path) -> None:
        for side, name in enumerate(("src", "tgt")):
            (folder / f"dict.{name}.txt").write_text("".join(f"{piece} 1\n" for piece in pieces[4:]), "utf-8")
            _write_side(job.corpus, side, len(pieces), f"{folder}/train.src-tgt.{name}")

    def arguments(self, job: Job, checkpoint: str | None) -> list[str]:
        s, processes = job.settings, ranks.count()
        # fairseq skips a pair that is longer than a batch.
        max_length = max(int(lengths.max()) for _, lengths in _blocks(job.corpus)) + 1
        stack = "--{0}-layers {1} --{0}-embed-dim {2} --{0}-ffn-embed-dim {3} --{0}-attention-heads {4}"
        if s.norm == "pre":
            stack += " --{0}-normalize-before"
        positions = max(1024, s.max_length + 2)
        distributed = f"--distributed-world-size {processes}"
        if processes > 1:  # the default, torch's own DDP, runs only on GPUs and refuses unused weights
            distributed += " --ddp-backend legacy_ddp"
        start = f"--finetune-from-model {PARENT}" if job.parent else ""
        if checkpoint:
            start = f"--restore-file {checkpoint}"
        return f"""
            data --source-lang src --target-lang tgt --arch transformer --share-all-embeddings
            {stack.format("encoder", s.encoder_layers, s.width, s.feed_forward, s.heads)}
            {stack.format("decoder", s.decoder_layers, s.width, s.feed_forward, s.heads)}
            --activation-fn {s.activation} --dropout {s.dropout} --attention-dropout {s.attention_dropout}
            --max-source-positions {positions} --max-target-positions {positions}
            --criterion label_smoothed_cross_entropy --label-smoothing {s.label_smoothing}
            --optimizer adam --adam-betas (0.9,{s.adam_beta2}) --weight-decay {s.weight_decay} --lr {s.learning_rate}
            --clip-norm {s.clip_norm}
            --max-tokens {max(s.batch_tokens // processes, max_length)} --required-batch-size-multiple 1
            --update-freq {s.accumulate} --seed {job.seed % 2**31} {distributed} --num-workers 0 --log-format json
            --disable-validation --valid-subset train --save-dir checkpoints
            {start}
        """.split()

    def device_arguments(self, job: Job, gpu: bool) -> list[str]:
        if not gpu:
            return ["--cpu"]
        return [] if job.settings.precision == "fp32" else ["--fp16"]


def _blocks(corpus: EncodedCorpus) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The indices of a block of pairs, and their lengths as two columns."""
    for first in range(0, len(corpus), _BLOCK):
        pairs = np.arange(first, min(first + _BLOCK, len(corpus)))
        yield pairs, corpus.lengths(pairs)


def _write_side(corpus: EncodedCorpus, side: int, vocabulary_size: int, stem: str) -> None:
    """Write fairseq's memory-mapped format directly: fairseq-preprocess would need text, and work line by line."""
    dtype, code = ("<u2", 8) if vocabulary_size < 65500 else ("<u4", 9)
    blocks = []
    with Path(f"{stem}.bin").open("wb") as file:
        for pairs, lengths in _blocks(corpus):
            ids = corpus.take(pairs)[np.repeat(np.tile([side == 0, side == 1], len(pairs)), lengths.ravel())]
            ids = np.insert(np.where(ids < 4, _FAIRSEQ_UNK, ids), lengths[:, side].cumsum(), _FAIRSEQ_EOS)
            file.write(ids.astype(dtype).tobytes())
            blocks.append((lengths[:, side] + 1).astype("<i4"))
    sizes = np.concatenate(blocks)
    offsets = (sizes.cumsum(dtype="<i8") - sizes) * np.dtype(dtype).itemsize
    with Path(f"{stem}.idx").open("wb") as file:
        file.writelines([b"MMIDIDX\0\0", struct.pack("<QBQ", 1, code, len(sizes)), sizes.data, offsets.data])


backend = Fairseq()
