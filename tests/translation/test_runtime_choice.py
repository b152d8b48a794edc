"""Which runtime and devices translate, and the workers that feed a GPU. The CPU stands in for the GPU here."""

import gc
import json
import os
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from support import ROOT, mtkit, write

from mtkit.errors import JobError, UsageError
from mtkit.inference import translator as translator_module
from mtkit.inference.options import RuntimeOptions, SearchOptions
from mtkit.inference.runtimes import ctranslate2 as ctranslate2_runtime
from mtkit.inference.runtimes import cuda
from mtkit.inference.stream import translate_stream
from mtkit.inference.translator import Translator
from mtkit.models.tokens import Prompt
from mtkit.recipes.backtranslation import BackTranslation, backtranslate
from mtkit.simultaneous.model import load_model
from mtkit.streams import Sink, Source
from mtkit.streams.workers import in_workers

STORED = ROOT / "tests/format-1"
LINES = (STORED / "input.en").read_text().splitlines()
EXACT = RuntimeOptions(device="cpu", precision="float32", threads=1)
MANY_LINES = [f"{first} <b>{second}</b> six" for first in ("one", "two", "five") for second in ("four", "nine")] * 9


@pytest.fixture
def working_gpu(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr(cuda, "gpu_memories", lambda: [80 << 30])
    monkeypatch.setattr(cuda, "works_in_torch", lambda device: True)


@pytest.mark.parametrize("name", ["transformer", "multilingual", "recurrent", "simultaneous"])
def test_stored_models_give_the_same_on_torch(name):
    pytest.importorskip("torch")
    usual, ours = (Translator(STORED / name, "en", "fr", replace(EXACT, runtime=one)) for one in ("auto", "torch"))
    assert ours.translate(LINES) == usual.translate(LINES)
    assert ours.runtime_name == "torch" != usual.runtime_name
    assert pickle.loads(pickle.dumps(ours)).translate(LINES[0]) == usual.translate(LINES[0])  # as on a cluster


def test_a_gpu_goes_to_torch_where_the_weights_allow(working_gpu, monkeypatch):
    def chosen(name, **options):
        return Translator(STORED / name, options=RuntimeOptions(**options)).runtime_name

    assert {chosen("transformer"), chosen("recurrent"), chosen("simultaneous", device="cuda:0")} == {"torch"}
    assert {chosen("fairseq"), chosen("pretrained")} == {"ctranslate2"} and chosen("phrase") == "phrase"
    for options in {"device": "cpu"}, {"precision": "int8"}, {"runtime": "ctranslate2"}:
        assert chosen("transformer", **options) == "ctranslate2"
    with pytest.raises(UsageError, match="only 1 GPU"):
        chosen("transformer", device="cuda:0,1")
    with pytest.raises(UsageError, match="runs only on ctranslate2;"):
        chosen("fairseq", runtime="torch")
    monkeypatch.setattr(cuda, "works_in_torch", lambda device: False)
    assert (chosen("transformer"), chosen("recurrent")) == ("ctranslate2", "numpy")


def test_word_by_word_translation_keeps_its_own_runtime(working_gpu):
    assert type(load_model(Translator(STORED / "simultaneous")).engine).__name__ == "CachedEngine"


def test_gpus_are_chosen_by_number():
    assert [RuntimeOptions(device=one).gpus(3) for one in ("auto", "cuda", "cuda:2,0,2")] == [[0], [0, 1, 2], [2, 0]]
    for wrong in "cuda:", "cuda:-1", "cuda:0,", "cpu:0", "gpu":
        with pytest.raises(UsageError, match="--device must be"):
            RuntimeOptions(device=wrong)


def test_torch_is_not_imported_without_a_gpu():
    script = "import sys, mtkit; mtkit.load(sys.argv[1]).translate('one'); sys.exit('torch' in sys.modules)"
    no_gpu = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", script, STORED / "transformer"], env=no_gpu, check=True)


def test_the_report_names_the_runtime(tmp_path):
    mtkit("translate", STORED / "transformer", "--device", "cpu", "--report", tmp_path / "r", stdin="one\n")
    assert json.loads((tmp_path / "r").read_text())["settings"]["runtime"] == "ctranslate2"


def test_only_large_batches_use_the_shortlist_by_default(tmp_path, monkeypatch):
    model = shutil.copytree(STORED / "transformer", tmp_path / "model")
    write(model / "shortlist.txt", "\t▁un\n")
    monkeypatch.setattr(ctranslate2_runtime, "MIN_SHORTLIST_TOKENS", 30)
    runtime = Translator(model, options=EXACT).runtime

    def writes_six(count, **options):
        (best, *_), *_ = runtime.generate([Prompt(("▁two", "▁six"))] * count, SearchOptions(max_length=9, **options))
        return "▁six" in best.pieces

    assert not writes_six(15) and not writes_six(1, shortlist=True)
    assert writes_six(14) and writes_six(15, shortlist=False)
    assert writes_six(15, sample=True, top_k=1) and writes_six(15, nbest=2)


def as_if_on_a_gpu(translator, monkeypatch):
    monkeypatch.setitem(translator_module.GPU_WINDOWS, "ctranslate2", 10)
    runtime, callers = translator.runtime, set()

    class OnGpu:
        features, device, precision = runtime.features, "cuda", runtime.precision
        attention = runtime.attention

        def generate(self, *arguments, **keywords):
            callers.add(os.getpid())
            return runtime.generate(*arguments, **keywords)

    translator.replace_runtime(OnGpu())
    return callers


def test_workers_run_the_stages_and_only_this_process_decodes(tmp_path, monkeypatch):
    translator = Translator(STORED / "transformer", options=replace(EXACT, threads=3))
    expected = translator.translate(MANY_LINES)
    callers, search = as_if_on_a_gpu(translator, monkeypatch), Translator.search

    def search_and_sign(*arguments, **keywords):
        (tmp_path / f"process-{os.getpid()}").touch()
        return search(*arguments, **keywords)

    monkeypatch.setattr(Translator, "search", search_and_sign)
    translate_stream(translator, Source.of(MANY_LINES), Sink(tmp_path / "out"))
    assert (tmp_path / "out").read_text().splitlines() == expected
    assert callers == {os.getpid()} and len(list(tmp_path.glob("process-*"))) == 3


def test_a_worker_does_not_destroy_what_its_parent_has_dropped(tmp_path):
    class Model:
        def __del__(self):
            (tmp_path / str(os.getpid())).touch()

    model = Model()
    model.cycle = model
    gc.collect()  # it is now in the oldest generation, where it stays for long
    del model
    list(in_workers(lambda item: gc.collect(), iter(range(2)), 2))
    gc.collect()
    assert [file.name for file in tmp_path.iterdir()] == [str(os.getpid())]


def test_an_error_of_the_gpu_stops_the_workers_and_leaves_no_file(tmp_path, monkeypatch):
    translator = Translator(STORED / "transformer", options=replace(EXACT, threads=2))
    as_if_on_a_gpu(translator, monkeypatch)

    def fail(*arguments, **keywords):
        raise JobError("the GPU has no memory")

    translator.runtime.generate = fail
    with pytest.raises(JobError, match="no memory"):
        translate_stream(translator, Source.of(MANY_LINES), Sink(tmp_path / "out"))
    assert not list(tmp_path.iterdir())


def test_backtranslate_gives_the_same_through_workers(tmp_path, monkeypatch):
    for name in "cpu", "gpu":
        step = BackTranslation(
            STORED / "transformer", SearchOptions(), check_language=False, runtime=replace(EXACT, threads=2)
        )
        if name == "gpu":
            as_if_on_a_gpu(step.translator, monkeypatch)
        assert backtranslate(step, Source.of(MANY_LINES), [tmp_path / name]).written
    assert (tmp_path / "gpu").read_text() == (tmp_path / "cpu").read_text()
