"""Wait-k as a SimulEval agent, the peer in simultaneous.py. It takes models with SentencePiece on raw text.

--runtime ctranslate2   an ordinary model's export, in int8, with the output so far forced
--runtime torch         a simultaneous model, as it was trained; no states are kept
--runtime mtkit         either kind, by mtkit's own engine, one sentence at a time
"""

import json
import math
import re
from pathlib import Path

import sentencepiece
from simuleval.agents import TextToTextAgent
from simuleval.agents.actions import ReadAction, WriteAction
from simuleval.utils import entrypoint

EOS_TOKEN = "</s>"


def opens(piece):
    return piece == EOS_TOKEN or bool(re.fullmatch(r"▁.*|[.,;:!?…)\]»”]+", piece))


class Export:
    def __init__(self, folder, settings, vocabulary):
        import ctranslate2

        files = {file.name: file.read_bytes() for file in (folder / "ctranslate2").iterdir()}
        files["config.json"] = json.dumps(json.loads(files["config.json"]) | {"add_source_eos": False}).encode()
        self.model = ctranslate2.Translator("model", files=files, compute_type="int8", intra_threads=1)
        self.barred = [[piece] for piece in vocabulary if not opens(piece)]

    def extend(self, source, target, take):
        """Give `take` greedy pieces until it has enough."""

        def search(prefix, on_step, **options):
            self.model.translate_batch(
                [source],
                [prefix],
                beam_size=1,
                disable_unk=True,
                min_decoding_length=int(source[-1] == EOS_TOKEN and not target),
                callback=lambda step: step.step >= len(prefix) and on_step(step),
                **options,
            )

        def on_step(step):
            if target and step.step == len(target) and not opens(step.token):
                first.append(None)
                return True
            return take(step.token)

        first = []
        search(target, on_step)
        if first:
            search(target, lambda step: first.append(step.token) or True, suppress_sequences=self.barred)
            if not take(first[-1]):
                search([*target, first[-1]], lambda step: take(step.token))


class Torch:
    def __init__(self, folder, settings, vocabulary):
        import torch
        from safetensors.torch import load_file

        from mtkit.models.config import Settings
        from mtkit.models.networks.transformer import Transformer

        torch.set_num_threads(1)
        self.model = Transformer(Settings(**settings | {"dropout": 0}), len(vocabulary), 1, torch.float32)
        self.model.load_state_dict(load_file(folder / "weights/model.safetensors"))
        self.model.requires_grad_(False).wait_k = self
        self.vocabulary, self.ids = vocabulary, {piece: number for number, piece in enumerate(vocabulary)}
        self.barred, self.seen = torch.tensor([not opens(piece) for piece in vocabulary]), []

    def visible(self, grid):
        import numpy as np

        return np.arange(grid.shape[-1]) < np.resize(self.seen, grid.shape[-1])[None, :, None]

    def extend(self, source, target, take):
        import numpy as np

        from mtkit.models.networks.packing import PackedBatch

        words, written = (
            [self.ids[piece] for piece in source if piece != EOS_TOKEN],
            [self.ids[piece] for piece in target],
        )
        del self.seen[len(target) :]
        while True:
            self.seen.append(len(source))
            batch = PackedBatch.build(np.array(words + written), np.array([[len(words), len(written)]]), "cpu")
            logits = self.model.embeddings @ self.model(batch)[len(written)]
            logits[[0, 1, 3, self.ids["<sep>"]] + [2] * (source[-1] == EOS_TOKEN and not written)] = -math.inf
            if target and len(written) == len(target):
                logits[self.barred] = -math.inf
            written.append(int(logits.argmax()))
            if take(self.vocabulary[written[-1]]):
                return


@entrypoint
class WaitK(TextToTextAgent):
    def __init__(self, args):
        folder, self.k, self.own = Path(args.model), args.wait, None
        manifest = json.loads((folder / "model.json").read_text())
        self.gamma = manifest["length_ratio"] or 1
        self.max_length = manifest["config"]["max_length"] + 1
        if args.runtime == "mtkit":
            from mtkit.inference.translator import Translator
            from mtkit.simultaneous.model import load_model

            self.own = load_model(Translator(args.model), live=True)
        else:
            self.pieces = sentencepiece.SentencePieceProcessor(str(folder / "preprocessing/subwords.model"))
            reserved = json.loads((folder / "preprocessing/steps.json").read_text()).get("reserved", [])
            vocabulary = self.pieces.id_to_piece(list(range(len(self.pieces)))) + reserved
            self.runtime = {"ctranslate2": Export, "torch": Torch}[args.runtime](folder, manifest["config"], vocabulary)
        super().__init__(args)

    @staticmethod
    def add_args(parser):
        parser.add_argument("--model")
        parser.add_argument("--runtime")
        parser.add_argument("--wait", type=int)

    def reset(self):
        super().reset()
        self.target, self.written = [], 0
        if self.own:
            from mtkit.simultaneous.streams import History, SourcePrefix, StreamBatch

            self.source_prefix = SourcePrefix
            self.batch = StreamBatch(self.own, self.own.policies(["wait-k"], [self.k]), [[History()]])

    def policy(self):
        text, ended = " ".join(self.states.source), self.states.source_finished
        due = math.inf if ended else math.ceil((len(self.states.source) - self.k + 1) * self.gamma - 1e-9)
        words = []
        if self.own:
            self.batch.read([self.source_prefix(0, text, ended)])
            words = self.batch.streams[0][0].state.written[self.written :]
        elif due > self.written:
            words = self.translate(self.pieces.encode(text, out_type=str), ended, due - self.written)
        self.written += len(words)
        return WriteAction(" ".join(words), finished=ended) if words or ended else ReadAction()

    def translate(self, source, ended, wanted):
        words, word = [], []
        limit = self.max_length if ended else min(self.max_length, max(len(self.target), 2 * len(source)) + 32)

        def close():
            words.extend(self.pieces.decode(word).split())
            self.target += word
            word.clear()

        def take(piece):
            if word and (piece == EOS_TOKEN or piece.startswith("▁")):
                close()
            if piece == EOS_TOKEN or len(words) >= wanted:
                return True
            word.append(piece)
            full = len(self.target) + len(word) >= limit
            if full and ended:
                close()
            return full

        self.runtime.extend(source + [EOS_TOKEN] * ended, self.target.copy(), take)
        return words
