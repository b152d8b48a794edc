"""From a job to a toolkit's files and arguments."""

import random
import re
import subprocess
from dataclasses import fields, replace
from typing import Literal, get_args, get_origin

import numpy as np
import pytest

from mtkit.backends import fairseq, get_backend, opennmt
from mtkit.backends.toolkit.vocabulary import renamed_pieces, safe_pieces
from mtkit.errors import UsageError
from mtkit.models.config import Settings
from mtkit.models.folder import ModelFolder
from mtkit.models.manifest import JobRecord, Manifest, TrainResult
from mtkit.training.dataset import EncodedCorpus
from mtkit.training.distributed import ranks
from mtkit.training.job import Budget, Job

PLAIN = Settings(optimizer="adam", positions="sinusoidal")
PIECES = safe_pieces(["<unk>", "<s>", "</s>", "<pad>", *(f"é{number}" for number in range(50))])
# These act in mtkit itself, on any backend's data or between a toolkit's steps.
IN_MTKIT = {"subwords", "vocab_size", "tokenize", "truecase", "max_length", "warmup_steps", "weight_decay", "device"}
IN_MTKIT |= {"threads", "metric", "validate_every", "patience", "average_checkpoints"}
IN_MTKIT |= {
    "domain_tags",
    "blend",
    "keep_gain",
}
IN_MTKIT |= {"history", "lora_rank", "backtranslation_top_k"}  # these need refused settings
IN_MTKIT |= {"lowercase", "match_quotes", "restore_capitals", "sampling_temperature", "freeze_embeddings"}
IN_MTKIT |= {"batching", "compile"}  # each has one value that is refused, and the toolkits always follow the others
RECURRENT_ONLY = {"attention", "input_feeding", "bidirectional_encoder", "embedding_width"}


@pytest.fixture
def pairs():
    draw = random.Random(3)
    return [[draw.choices([0, *range(4, 54)], k=draw.randint(1, 9)) for _ in range(2)] for _ in range(200)]


@pytest.fixture
def job(tmp_path, pairs):
    sides = [side for pair in pairs for side in pair]
    corpus = EncodedCorpus(np.concatenate(sides).astype(np.int32), np.cumsum([0, *map(len, sides)]))
    return Job(
        ModelFolder(tmp_path, Manifest(trained_by="", languages=("en", "fr"))), PLAIN, None, corpus, [], Budget(10)
    )


def text(ids):
    return " ".join(PIECES[index] for index in ids)


@pytest.mark.parametrize("name", ["fairseq", "opennmt"])
@pytest.mark.parametrize(
    "setting", [field for field in fields(Settings) if field.name not in IN_MTKIT], ids=lambda field: field.name
)
def test_a_setting_changes_the_plan_or_is_refused(job, name, setting):
    backend, value = get_backend(name), getattr(PLAIN, setting.name)
    if setting.name in RECURRENT_ONLY:
        job = replace(job, settings=replace(PLAIN, architecture="lstm"))
    if get_origin(setting.type) is Literal:
        others = get_args(setting.type)
    else:
        others = [{bool: not value, int: 2 * value or 8, float: 2 * value or 0.5}[type(value)]]
    for other in set(others) - {value, "fp16"}:  # "auto" is fp16 on a GPU
        changed = replace(job, settings=replace(job.settings, **{setting.name: other}))
        if changed.settings.required_capabilities() <= backend.capabilities:
            assert backend.describe(changed) != backend.describe(job)
        else:
            with pytest.raises(UsageError, match="lacks"):
                backend.describe(changed)


@pytest.mark.parametrize(
    ("name", "share"), [("fairseq", "--max-tokens 512 .* --distributed-world-size 4 "), ("opennmt", "batch_size: 512")]
)
def test_the_plan_splits_a_batch_among_processes(job, name, share, monkeypatch):
    assert "ranks" not in get_backend(name).describe(job).replace("-gpu_ranks", "").split()
    monkeypatch.setattr(ranks, "count", lambda: 4)
    plan = get_backend(name).describe(job)
    assert re.search(share, plan) and "Each of the 4 ranks" in plan


def test_fairseq_data_is_what_its_own_preprocessor_writes(job, pairs, tmp_path, monkeypatch):
    environment = fairseq.backend.environment
    if not environment.installed():
        pytest.skip(f"needs the real toolkit; run: {environment.remedy}")
    monkeypatch.setattr(fairseq, "_BLOCK", 64)
    fairseq.backend.write_data(job, PIECES, tmp_path)
    for side, name in enumerate(["src", "tgt"]):
        (tmp_path / f"text.{name}").write_text("".join(text(pair[side]) + "\n" for pair in pairs))
    options = "-s src -t tgt --trainpref text --srcdict dict.src.txt --joined-dictionary --destdir theirs"
    command = [environment.python.with_name("fairseq-preprocess"), *options.split()]
    subprocess.run(command, cwd=tmp_path, env=environment.variables(), check=True, capture_output=True)
    ours = list(tmp_path.glob("train.*"))
    assert len(ours) == 4 and all(file.read_bytes() == (tmp_path / "theirs" / file.name).read_bytes() for file in ours)


def test_a_fairseq_batch_has_room_for_the_longest_pair(job):
    arguments = fairseq.backend.arguments(replace(job, settings=replace(PLAIN, batch_tokens=4)), None)
    assert arguments[arguments.index("--max-tokens") + 1] == "10"


def test_opennmt_data_is_shuffled_and_stays_aligned(job, pairs, tmp_path, monkeypatch):
    monkeypatch.setattr(opennmt, "_BLOCK", 64)
    opennmt.backend.write_data(job, PIECES, tmp_path)
    written = list(
        zip(*((tmp_path / f"train.{side}").read_text().splitlines() for side in ("src", "tgt")), strict=True)
    )
    expected = [(text(source), text(target)) for source, target in pairs]
    assert written != expected and sorted(written) == sorted(expected)


@pytest.mark.parametrize(
    ("name", "architecture", "other"),
    [
        ("fairseq", "--layernorm-embedding --activation-fn=relu", "--lr-scheduler cosine --warmup-updates 4"),
        ("opennmt", "-max_relative_positions -1 -add_qkvbias", "-decay_method noam"),
    ],
)
def test_a_child_inherits_only_the_options_that_change_the_architecture(job, name, architecture, other):
    parent = job.folder.changed(job=JobRecord(backend_args=f"{other} {architecture} {other}".split()))
    second_generation = job.folder.changed(result=TrainResult(architecture_args=architecture.split()))
    for folder in parent, second_generation:
        child = replace(job, parent=folder, backend_args=["--mine"])
        assert get_backend(name).extra_arguments(child) == [*architecture.split(), "--mine"]


def test_placeholders_never_collide():
    vocabulary = ["<unk>", "<s>", "</s>", "<pad>", "a￨b", "｟4｠", "<blank>", "plain"]
    safe = safe_pieces(vocabulary)
    assert len(set(safe)) == len(vocabulary) and "￨" not in "".join(safe) and safe[-1] == "plain"
    assert renamed_pieces(vocabulary, [*vocabulary[:6], "new", "￨"]) == {"｟6｠": "new", "plain": "｟7｠"}
