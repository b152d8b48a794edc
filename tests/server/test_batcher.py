import asyncio
import threading

import pytest
from support import ROOT

from mtkit.inference.options import RuntimeOptions, SearchOptions
from mtkit.inference.translator import Translator
from mtkit.server import batcher as batching
from mtkit.server.batcher import Batcher
from mtkit.server.errors import HttpError

OPTIONS = SearchOptions(beam=1)


class Watched(Translator):
    """The real model. It records its batches, waits at the word "pause", and fails at the word "poison"."""

    def __init__(self):
        super().__init__(ROOT / "tests/format-1/transformer", options=RuntimeOptions(threads=1))
        self.batches, self.paused, self.go_on = [], threading.Event(), threading.Event()

    def search(self, lines, options, **more):
        self.batches.append(lines)
        if any("pause" in line for line in lines):
            self.paused.set()
            assert self.go_on.wait(60)
        for line in lines:
            if "poison" in line:
                raise ValueError(line)
        return super().search(lines, options, **more)


@pytest.fixture
def model():
    return Watched()


async def while_paused(model, first, others):
    """The tasks of a request that pauses the model, and of those that arrive meanwhile."""
    batcher = Batcher(model)
    tasks = [asyncio.create_task(batcher.search(model, first, OPTIONS))]
    await asyncio.to_thread(model.paused.wait)
    tasks += [asyncio.create_task(batcher.search(model, lines, OPTIONS)) for lines in others]
    await asyncio.sleep(0)
    return tasks


def texts(found):
    return [hypotheses[0].text for hypotheses in found]


def test_what_arrives_meanwhile_is_one_batch_without_those_who_left(model):
    async def run():
        tasks = await while_paused(model, ["pause"], [["two six", "one two", "two six"], ["five four"], ["six three"]])
        tasks[2].cancel()
        await asyncio.sleep(0)
        model.go_on.set()
        return texts(await tasks[1]), texts(await tasks[3])

    assert asyncio.run(run()) == (["deux six", "un deux", "deux six"], ["six trois"])
    assert list(map(sorted, model.batches)) == [["pause"], ["one two", "six three", "two six"]]


def test_a_failure_reaches_only_its_own_request_and_no_log(model, capfd, caplog):
    async def run():
        tasks = await while_paused(model, ["pause"], [["one two"], ["secret poison"], ["two six"]])
        model.go_on.set()
        return await asyncio.gather(*tasks[1:], return_exceptions=True)

    before, failure, after = asyncio.run(run())
    assert texts(before + after) == ["un deux", "deux six"] and isinstance(failure, HttpError) and failure.status == 502
    assert "secret" not in capfd.readouterr().err + caplog.text


def test_long_requests_take_turns_and_hold_up_no_short_one(model, monkeypatch):
    monkeypatch.setattr(batching, "BATCH_CHARACTERS", 2000)
    first, second = ([f"{number:0{width}}" for number in range(count)] for width, count in [(99, 200), (98, 30)])

    async def run():
        tasks = await while_paused(model, ["pause", *first], [second, ["one two"]])
        assert texts(await tasks[2]) == ["un deux"]
        model.go_on.set()
        assert texts(await tasks[1]) == second and not tasks[0].done()
        tasks[0].cancel()

    asyncio.run(run())
    assert sum(map(len, model.batches)) < 150
