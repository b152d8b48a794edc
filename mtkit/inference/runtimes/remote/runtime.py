"""One request for each segment, so that no answer can land on another line."""

import asyncio
import concurrent.futures
import hashlib
import json
import threading
import weakref
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

from mtkit.errors import DataError, JobError
from mtkit.inference.options import SearchOptions
from mtkit.inference.remote_options import missing_url
from mtkit.inference.runtimes.interface import Feature, OnProgress, Output, RuntimeSpec
from mtkit.inference.runtimes.remote import answers, refusals
from mtkit.inference.runtimes.remote.client import Client
from mtkit.inference.runtimes.remote.journal import Answer, Journal
from mtkit.inference.runtimes.remote.prompts import Segment, Template
from mtkit.models.remote import PREFIX, RemoteTokenizer
from mtkit.models.tokens import Prompt

MAX_ATTEMPTS = 3  # for a segment whose answers are not translations
RETRY_TEMPERATURE = 1.0  # at 0, the model would repeat its answer
MIN_TOKENS = 64
TOKENS_PER_BYTE = 2  # of the source; some scripts take several tokens a letter
REASONING_TOKENS = 8192
MAX_INITIAL_FAILURES = 100  # segments; a model that has translated none of these is not worth paying further
GRACE_SECONDS = 2  # after an error, for the answers that are on their way

COUNTS = (
    *("requests", "prompt_tokens", "completion_tokens", "resumed", "rate_limits", "server_errors", "timeouts"),
    *answers.PROBLEMS,
)


class RemoteRuntime:
    features = frozenset({Feature.SAMPLING, Feature.REMOTE})
    device, precision = "server", "the server's precision"

    def __init__(self, spec: RuntimeSpec) -> None:
        if not isinstance(spec.tokenizer, RemoteTokenizer):
            raise DataError(f"cannot load {spec.path}: model.json names the wrong tokenizer; copy the model again")
        self._model = spec.tokenizer.model
        if spec.options.remote is None:
            raise missing_url(PREFIX + self._model)
        self._options = options = spec.options.remote
        self._template = Template.read(options.prompt) if options.prompt is not None else Template()
        self.fingerprint = _hash([options.base_url, self._model, self._template.text])
        self.counts = Counter(dict.fromkeys(COUNTS, 0))
        self.journal = Journal(_hash([options.base_url, self._model])) if options.journal else None
        self._client = Client(options, self.counts)
        self._is_reasoning_model = False
        self._translated = self._failed = 0
        # One loop serves all calling threads, so the limit on concurrency and a pause apply to all of them.
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=_serve, args=(self._loop, self._client), daemon=True).start()
        weakref.finalize(self, self._loop.call_soon_threadsafe, self._loop.stop).atexit = False

    def generate(
        self, prompts: Sequence[Prompt], options: SearchOptions, on_progress: OnProgress | None = None
    ) -> list[list[Output]]:
        """There is one output for each prompt, as a server has no n-best list."""
        segments = []
        for index, prompt in enumerate(prompts):
            source, target, *characters = prompt.source
            seed = options.reseeded(index).seed if options.sample else None
            segments.append(Segment("".join(characters), source, target, seed=seed))
        return [[output] for output in self.translate(segments, options, on_progress)]

    def translate(
        self, segments: Sequence[Segment], options: SearchOptions, on_progress: OnProgress | None = None
    ) -> list[Output]:
        """An output has its text as one piece. If no answer was usable, it is empty and has the note NO_TRANSLATION."""
        distinct = list(dict.fromkeys(segments))
        outputs: dict[Segment, Output] = {}
        job = asyncio.run_coroutine_threadsafe(self._translate_all(distinct, options, outputs), self._loop)
        try:
            while concurrent.futures.wait([job], timeout=0.2).not_done:
                if on_progress and distinct:
                    on_progress(len(outputs) / len(distinct))
            job.result()
        finally:
            job.cancel()
        return [outputs[segment] for segment in segments]

    async def _translate_all(
        self, segments: list[Segment], options: SearchOptions, outputs: dict[Segment, Output]
    ) -> None:
        waiting = segments[::-1]

        async def work() -> None:
            while waiting:
                segment = waiting.pop()
                outputs[segment] = await self._translate(segment, options)

        workers = [asyncio.create_task(work()) for _ in range(min(self._options.concurrency, len(segments)))]
        try:
            await asyncio.gather(*workers)
        except Exception:
            waiting.clear()
            await asyncio.wait(workers, timeout=GRACE_SECONDS)
            raise
        finally:
            for worker in workers:
                worker.cancel()

    async def _translate(self, segment: Segment, options: SearchOptions) -> Output:
        copy, max_tokens = "", _max_tokens(segment)
        for attempt in range(MAX_ATTEMPTS):
            answer = await self._ask(segment, options, attempt, max_tokens)
            text, problem, suspicion = answers.read(segment, answer)
            if suspicion and not await self._translates_back(segment, text, options):
                problem = suspicion
            if problem:
                self.counts[problem] += 1
            if problem in (None, answers.CHATTER_REMOVED):
                self._translated += 1
                notes = ([problem] if problem else []) + ([answers.ASKED_AGAIN] if attempt else [])
                return Output([text], 0.0, notes=tuple(notes))
            if problem == answers.ECHOED:
                copy = text
            elif problem == answers.TRUNCATED and not answers.is_too_long(segment.text, answer.text):
                max_tokens *= 3
        if copy:  # it may be a name, or in the target language already
            return Output([copy], 0.0, notes=(answers.ECHOED,))
        self._failed += 1
        if self._failed >= MAX_INITIAL_FAILURES and not self._translated:
            if self.journal:
                self.journal.clear()
            raise JobError(
                f"{PREFIX}{self._model} gave no usable translation of {self._failed} segments (the last: {problem}); "
                "use another model, or another prompt with --prompt"
            )
        return Output([], 0.0, notes=(answers.NO_TRANSLATION, str(problem)))

    async def _translates_back(self, segment: Segment, text: str, options: SearchOptions) -> bool:
        """A translation that only looks like a refusal or a remark gives its source again. A real one does not."""
        if not segment.source:
            return False
        reverse = Segment(text, segment.target, segment.source)
        answer = await self._ask(reverse, options, attempt=0, max_tokens=_max_tokens(reverse))
        return refusals.is_paraphrase(segment.text, answer.text)

    async def _ask(self, segment: Segment, options: SearchOptions, attempt: int, max_tokens: int) -> Answer:
        body: dict[str, Any] = {"model": self._model, "messages": self._template.messages(segment), "temperature": 0}
        if segment.seed is not None:
            body |= {"temperature": options.temperature, "seed": _seed(segment.seed, attempt)}
            body |= {"top_k": options.top_k} if options.top_k else {}
        elif attempt:
            body |= {"temperature": RETRY_TEMPERATURE, "seed": _seed(options.seed, attempt)}
        key = _hash(body)
        if self.journal and (recalled := self.journal.recall(key)):
            answer, is_resumed = recalled
            self.counts["resumed"] += int(is_resumed)
        else:
            max_tokens += REASONING_TOKENS if self._is_reasoning_model else 0
            answer = await self._client.complete(body | {"max_tokens": max_tokens})
            if self.journal:
                self.journal.record(key, answer)
        self._is_reasoning_model |= answers.ended_while_reasoning(answer)
        return answer


def _max_tokens(segment: Segment) -> int:
    """A limit keeps a model that never stops from costing much."""
    return MIN_TOKENS + TOKENS_PER_BYTE * len(segment.text.encode())


def _serve(loop: asyncio.AbstractEventLoop, client: Client) -> None:
    loop.run_forever()
    loop.run_until_complete(client.close())
    loop.close()


def _seed(seed: int, attempt: int) -> int:
    return zlib.crc32(f"{seed} {attempt}".encode()) >> 1


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]
