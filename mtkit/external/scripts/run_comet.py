"""Runs in COMET's environment: `run_comet.py DESCRIPTOR` answers calls from mtkit on that connection, in JSON.

It calls the model's own `predict_step`, without a Lightning trainer, so no logger or cluster plug-in is started.
"""

import json
import pickle
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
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
            self.model.get_sentence_embedding = self._embed_distinct_sentences
        needs_reference = model.requires_references()
        uses_reference = "ref" in model.hparams.input_segments if self.joins_texts else needs_reference
        return {"needs_reference": needs_reference, "uses_reference": uses_reference}

    def score(self, segments: list[list[str]]) -> list[tuple[float, bool]]:
        """Each segment's score, and whether it was truncated. It is a source, a translation and perhaps a reference."""
        import torch

        samples = [dict(zip(("src", "mt", "ref"), segment, strict=False)) for segment in segments]
        scores: list[float] = []
        with torch.inference_mode():
            for batch in _batches(samples) if self.joins_texts else [samples]:
                inputs = self.model.transfer_batch_to_device(
                    self.model.prepare_for_inference(batch), self.model.device, 0
                )
                scores += self.model.predict_step(inputs).scores.tolist()
        return list(zip(scores, map(self._is_truncated, segments), strict=True))

    def _is_truncated(self, segment: list[str]) -> bool:
        encoder = self.model.encoder
        lengths = list(map(len, encoder.tokenizer(segment, verbose=False)["input_ids"]))
        return max(lengths) > encoder.max_positions - 2 or (self.joins_texts and sum(lengths) > encoder.max_positions)

    def _embed_distinct_sentences(self, input_ids: Any, attention_mask: Any) -> Any:
        """The model's sentence embeddings, computed once for each distinct sentence, in batches of similar length.

        The segments of several systems share their sources and references.
        """
        import torch

        lengths = attention_mask.sum(1).tolist()
        sentences = [tuple(ids[:length]) for ids, length in zip(input_ids.tolist(), lengths, strict=True)]
        row_of = {sentence: row for row, sentence in enumerate(sentences)}
        embeddings: dict[tuple[int, ...], Any] = {}
        for batch in _batches(sorted(row_of, key=len)):
            rows, width = [row_of[sentence] for sentence in batch], len(batch[-1])
            found = self.model.compute_sentence_embedding(input_ids[rows, :width], attention_mask[rows, :width])
            embeddings.update(zip(batch, found, strict=True))
        return torch.stack([embeddings[sentence] for sentence in sentences])


def _batches(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    for start in range(0, len(items), BATCH_SIZE):
        yield items[start : start + BATCH_SIZE]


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
