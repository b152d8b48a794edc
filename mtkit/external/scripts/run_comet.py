"""Runs in COMET's environment: `run_comet.py DESCRIPTOR` answers calls from mtkit on that connection, in JSON.

It calls the model's own `predict_step`, without a Lightning trainer, so no logger or cluster plug-in is started.
"""

import json
import pickle
import sys
import traceback
import warnings
from multiprocessing.connection import Connection
from typing import Any

BATCH_SIZE = 16  # as in comet-score


class Failure(Exception):
    """Its message is shown to the user."""


class Worker:
    def download(self, name: str, revision: str | None) -> str:
        """The path of the checkpoint. COMET's own function hides the cause of a failure, and tries a second host."""
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, LocalEntryNotFoundError

        try:
            hf_hub_download(name, "hparams.yaml", revision=revision)
            return hf_hub_download(name, "checkpoints/model.ckpt", revision=revision)
        except GatedRepoError as error:
            raise Failure("accept the model's licence on the Hugging Face hub, and set HF_TOKEN") from error
        except (HfHubHTTPError, LocalEntryNotFoundError) as error:
            raise Failure("the hub did not deliver this model; check the name and the connection") from error

    def load(self, checkpoint: str, precision: str, threads: int | None) -> dict[str, bool]:
        import comet
        import torch

        # COMET would go on with random values for the missing weights.
        warnings.filterwarnings("error", "Found keys that are in the model state dict but not in the checkpoint")
        try:
            model = comet.load_from_checkpoint(checkpoint)
        except pickle.UnpicklingError as error:
            raise Failure("it holds Python objects besides weights, and loading those could run code") from error
        except UserWarning as error:
            raise Failure("it lacks some of the model's weights; copy or download it again") from error
        except KeyError as error:
            raise Failure(f"the key {error} is missing or unknown; name a checkpoint of COMET 2") from error
        if threads:
            torch.set_num_threads(threads)
        device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        self.model = model.to(device=device, dtype=getattr(torch, precision)).eval()
        self.joins_texts = isinstance(model, comet.models.UnifiedMetric)  # the others encode each text by itself
        if not self.joins_texts:
            self.model.get_sentence_embedding = self._cached_embeddings
        needs_reference = model.requires_references()
        uses_reference = "ref" in model.hparams.input_segments if self.joins_texts else needs_reference
        return {"needs_reference": needs_reference, "uses_reference": uses_reference}

    def batches(self, source_lengths: list[int]) -> list[list[int]]:
        """The lines of each batch, as comet-score makes them. This version of NumPy decides the order of ties."""
        import numpy as np

        order = np.argsort(source_lengths).tolist()
        return [order[start : start + BATCH_SIZE] for start in range(0, len(order), BATCH_SIZE)]

    def score(self, batches: list[tuple[list[list[str]], list[int]]]) -> list[tuple[float, bool]]:
        """For the chosen rows of each batch of segments: the score, and whether the segment was truncated.

        A segment is a source, a translation and perhaps a reference. The other rows only decide the padding.
        """
        import torch

        self.embeddings: dict[tuple[int, ...], Any] = {}
        results: list[tuple[float, bool]] = []
        for segments, rows in batches:
            samples = [dict(zip(("src", "mt", "ref"), segment, strict=False)) for segment in segments]
            inputs = _take_rows(self.model.prepare_for_inference(samples), rows)
            with torch.inference_mode():
                prediction = self.model.predict_step(self.model.transfer_batch_to_device(inputs, self.model.device, 0))
            results += zip(prediction.scores.tolist(), (self._is_truncated(segments[row]) for row in rows), strict=True)
        return results

    def _is_truncated(self, segment: list[str]) -> bool:
        encoder = self.model.encoder
        lengths = list(map(len, encoder.tokenizer(segment, verbose=False)["input_ids"]))
        return max(lengths) > encoder.max_positions - 2 or (self.joins_texts and sum(lengths) > encoder.max_positions)

    def _cached_embeddings(self, input_ids: Any, attention_mask: Any) -> Any:
        """The model's sentence embeddings, each computed once. Several systems share their sources and references."""
        import torch

        sentences = list(map(tuple, input_ids.tolist()))
        new = {sentence: row for row, sentence in enumerate(sentences) if sentence not in self.embeddings}
        if rows := list(new.values()):
            found = self.model.compute_sentence_embedding(input_ids[rows], attention_mask[rows])
            self.embeddings.update(zip(new, found, strict=True))
        return torch.stack([self.embeddings[sentence] for sentence in sentences])


def _take_rows(inputs: Any, rows: list[int]) -> Any:
    """Some rows of a model's input: a dict of tensors and lists, or a tuple of such dicts."""
    if isinstance(inputs, tuple):
        return tuple(_take_rows(part, rows) for part in inputs)
    if isinstance(inputs, dict):
        return {name: _take_rows(values, rows) for name, values in inputs.items()}
    return [inputs[row] for row in rows] if isinstance(inputs, list) else inputs[rows]


def main() -> None:
    connection, worker = Connection(int(sys.argv[1])), Worker()
    while True:  # until mtkit ends this process
        method, *arguments = json.loads(connection.recv_bytes())
        try:
            result = getattr(worker, method)(*arguments)
        except Failure as error:
            traceback.print_exc()
            sys.exit(f"error: {error}")
        connection.send_bytes(json.dumps(result).encode())


if __name__ == "__main__":
    main()
