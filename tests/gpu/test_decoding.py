"""Decoding on a real GPU, against the same models on the CPU."""

import json
import random
import warnings
from dataclasses import replace

import pytest
from support import ROOT, mtkit, write

from mtkit.errors import JobError
from mtkit.inference.options import RuntimeOptions, SearchOptions
from mtkit.inference.translator import GPU_WINDOWS, Translator
from mtkit.models.tokens import Prompt

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU that torch can use")

STORED = ROOT / "tests/format-1"
NUMBERS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
ON_CPU = RuntimeOptions(device="cpu", precision="float32")


def sentences(count):
    generator = random.Random(0)
    return [" ".join(generator.sample(NUMBERS, generator.randint(1, 4))) for _ in range(count)]


def load(name, options=None, **changes):
    return Translator(STORED / name, "en", "fr", options or RuntimeOptions(**changes))


def share_equal(found, expected):
    return sum(ours == theirs for ours, theirs in zip(found, expected, strict=True)) / len(expected)


@pytest.mark.parametrize("name", ["transformer", "multilingual", "recurrent", "simultaneous"])
@pytest.mark.parametrize(("precision", "minimum"), [("float32", 0.99), ("auto", 0.95), ("bfloat16", 0.9)])
def test_the_gpu_gives_what_the_cpu_gives(name, precision, minimum):
    lines, on_gpu, on_cpu = sentences(500), load(name, precision=precision), load(name, ON_CPU)
    assert (on_gpu.runtime_name, on_gpu.runtime.device) == ("torch", "cuda")
    assert on_gpu.runtime.precision == precision.replace("auto", "float16")
    for options in {"beam": 1}, {"beam": 4}, {"no_repeat_ngram": 2, "protect": False}:
        expected = on_cpu.translate(lines, **options)
        assert share_equal(on_gpu.translate(lines, **options), expected) >= minimum
    assert on_gpu.score(lines, expected) == pytest.approx(on_cpu.score(lines, expected), rel=0.1, abs=0.1)


def test_tags_are_placed_as_on_the_cpu():
    lines = [f"<b>{line}</b> two" for line in sentences(100)]
    assert share_equal(load("transformer").translate(lines), load("transformer", ON_CPU).translate(lines)) >= 0.9


def test_samples_follow_the_seed():
    translator, lines, options = load("transformer"), sentences(100), SearchOptions(sample=True, temperature=2, nbest=3)
    first = translator.search(lines, options)
    assert first == translator.search(lines, options) != translator.search(lines, replace(options, seed=2))


@pytest.mark.parametrize("name", ["transformer", "recurrent"])
def test_the_host_waits_for_the_gpu_only_when_it_checks_for_the_end(name, monkeypatch):
    from mtkit.inference.runtimes import search

    decoder = load(name).decoder
    prompts = [Prompt(tuple(pieces)) for pieces in decoder.tokenizer.pieces(sentences(50), 0)]
    decoder.runtime.generate(prompts, SearchOptions())  # builds the table of positions
    step, waits = search._log_probabilities, []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        monkeypatch.setattr(search, "_log_probabilities", lambda *given: waits.append(len(caught)) or step(*given))
        torch.cuda.set_sync_debug_mode("warn")
        try:
            decoder.runtime.generate(prompts, SearchOptions())
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert 0 < waits[0] == waits[3]  # the first check follows the fourth step


def test_a_batch_that_does_not_fit_is_halved():
    decoder = load("transformer", precision="float32").decoder
    prompts = [Prompt(tuple(pieces)) for pieces in decoder.tokenizer.pieces(sentences(20_000), 0)]
    options = SearchOptions(beam=8, batch_size=len(prompts), max_length=30)
    torch.cuda.reset_peak_memory_stats()
    expected = [best.pieces for (best,) in decoder.runtime.generate(prompts, options)]
    resident, peak = torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()
    failures = torch.cuda.memory_stats()["num_ooms"]
    torch.cuda.empty_cache()
    limit = torch.cuda.memory_reserved() + (peak - resident) / 2
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])
    try:
        found = [best.pieces for (best,) in decoder.runtime.generate(prompts, options)]
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > failures and share_equal(found, expected) >= 0.99


@pytest.mark.parametrize("command", ["translate", "backtranslate"])
def test_commands_keep_the_order_over_several_windows_on_all_gpus(command, tmp_path):
    lines = sentences(2 * GPU_WINDOWS["torch"] + 100)
    file = write(tmp_path / "in", "".join(f"{line}\n" for line in lines))
    options = ["--any-language"] if command == "backtranslate" else ["--beam", 1]
    result = mtkit(command, STORED / "transformer", file, "--device", "cuda", "--report", tmp_path / "r", *options)
    assert "cuda in float16" in result.err and json.loads((tmp_path / "r").read_text())["read"] == len(lines)
    if command == "backtranslate":
        found, lines = zip(*(row.split("\t") for row in result.lines), strict=True)
    else:
        found = result.lines
    assert share_equal(found, load("transformer", ON_CPU).translate(lines, beam=1)) >= 0.95


@pytest.mark.parametrize("name", ["transformer", "fairseq", "pretrained"])
def test_ctranslate2_finds_the_cublas_of_the_cuda_extra(name):
    pytest.importorskip("nvidia.cublas", reason="needs the cuda extra")
    lines, translator = sentences(200), load(name, device="cuda", runtime="ctranslate2")
    assert share_equal(translator.translate(lines), load(name, ON_CPU).translate(lines)) >= 0.9
    assert (translator.runtime.device, translator.runtime.precision) == ("cuda", "float16")


def test_ctranslate2_decodes_or_names_the_extra():
    try:
        assert load("transformer", device="cuda", runtime="ctranslate2").translate("two six") == "deux six"
    except JobError as error:
        assert "[cuda]" in str(error)
