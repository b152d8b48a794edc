"""Recurrent models and pretrained vectors through the real toolkits."""

import json
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file

from mtkit.backends import get_backend
from mtkit.errors import UsageError
from mtkit.inference.translator import Translator
from mtkit.models.tokens import BOS
from mtkit.text.preprocessor import Preprocessor
from mtkit.training.embeddings import fitted

# The toolkit's own model on a padded batch: the log-probabilities of the second subword of each output.
OPENNMT = """
import json, sys, torch
import mtkit_patches
from onmt.inputters.inputter import dict_to_vocabs
from onmt.model_builder import build_base_model
checkpoint = torch.load(sys.argv[1])
vocabs = dict_to_vocabs(checkpoint["vocab"])
model = build_base_model(checkpoint["opt"], vocabs).eval()
model.load_state_dict(checkpoint)
sources, first, asked = json.load(sys.stdin)
rows = [torch.tensor(vocabs["src"](source)) for source in sources]
source = torch.nn.utils.rnn.pad_sequence(rows, True, vocabs["src"]["<blank>"])
target = torch.tensor([vocabs["tgt"](["<s>", first, "</s>"])] * len(rows))
states, _ = model(source[..., None], target[..., None], torch.tensor(list(map(len, rows))))
print(json.dumps(model.generator(states[:, 1])[:, vocabs["tgt"](asked)].log_softmax(1).tolist()))
"""
FAIRSEQ = """
import json, sys, torch
print(json.dumps(torch.load(sys.argv[1])["model"]["decoder.output_projection.weight"].tolist()))
"""


def inside(backend, program, model, given=None):
    environment = get_backend(backend).environment
    command = [environment.python, "-c", program, model / "weights" / "model.pt"]
    options = {"env": environment.variables(), "cwd": environment.script.parent, "capture_output": True, "text": True}
    done = subprocess.run(command, input=json.dumps(given), **options)
    assert done.returncode == 0, done.stderr
    return np.array(json.loads(done.stdout))


def need(backend):
    if (state := get_backend(backend).state()) != "ready":
        pytest.skip(f"needs the real toolkit; run: {state}")


def assert_frozen(table, pieces, vectors):
    given = [row for row, piece in enumerate(pieces) if piece.removeprefix("▁") in vectors]
    wanted = fitted(np.array([vectors[pieces[row].removeprefix("▁")] for row in given]), table.shape[1])[1]
    np.testing.assert_allclose(table[given] / np.linalg.norm(table[given[0]]), wanted, atol=1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {"encoder_layers": 2, "decoder_layers": 2, "input_feeding": True},
        {"architecture": "gru", "attention": False, "bidirectional_encoder": False, "embedding_width": 16},
    ],
)
def test_an_opennmt_model_gives_its_own_log_probabilities(fit, numbers, vector_file, settings, tmp_path):
    need("opennmt")
    (vectors, file), model = vector_file, tmp_path / "model"
    quick = {"learning_rate": 0.03, "warmup_steps": 1, "weight_decay": 0.1, "freeze_embeddings": True}
    fit(model, 20, settings | quick, backend="opennmt", embeddings=[file])
    tokenizer, lines = Preprocessor.load(model / "preprocessing"), [source for source, _ in numbers[:6]]
    sources, pieces = tokenizer.pieces(lines, 0), tokenizer.vocabulary
    stepper = Translator(model).runtime.network.start(tokenizer.ids(lines, 0))
    logits = [stepper.step(np.full(6, number)) for number in (BOS, pieces.index("▁deux"))][1]
    allowed = np.flatnonzero(np.isfinite(logits[0]))
    ours = logits[:, allowed] - np.logaddexp.reduce(logits[:, allowed], 1, keepdims=True)
    theirs = inside("opennmt", OPENNMT, model, [sources, "▁deux", [pieces[number] for number in allowed]])
    assert np.ptp(theirs, axis=0).max() > 0.01, "the source must matter"
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
    assert_frozen(load_file(model / "weights" / "model.safetensors")["embeddings"], pieces, vectors)


def test_opennmt_needs_stacks_of_one_depth(fit, tmp_path):
    need("opennmt")
    with pytest.raises(UsageError, match="not 2 and 1"):
        fit(tmp_path / "model", 1, {"encoder_layers": 2}, backend="opennmt")


def test_fairseq_keeps_frozen_vectors(fit, vector_file, tmp_path):
    need("fairseq")
    (vectors, file), model = vector_file, tmp_path / "model"
    settings = {"architecture": "transformer", "learning_rate": 0.03, "warmup_steps": 1, "freeze_embeddings": True}
    fit(model, 3, settings, backend="fairseq", embeddings=[file])
    assert_frozen(inside("fairseq", FAIRSEQ, model), Preprocessor.load(model / "preprocessing").vocabulary, vectors)
