"""Each export is run by the libraries that its users have, and compared with mtkit."""

import json
import random
import re
import runpy
import shutil
import subprocess
import sys
import unicodedata
import zipfile
from dataclasses import replace

import ctranslate2
import numpy as np
import pytest
import sentencepiece
from markdown_it import MarkdownIt
from support import ROOT, write
from support import mtkit as run

import mtkit
from mtkit.models.ctranslate2_file import Weights
from mtkit.models.folder import ModelFolder, files_in
from mtkit.models.manifest import Artifact, Provenance, Upstream
from mtkit.models.tokenizer import SOURCE, TARGET, prompt_template
from mtkit.text.sentences import SentenceSplitter
from mtkit.text.typography import Typography

NUMBERS = (ROOT / "tests/format-1/input.en").read_text().splitlines()
TRAINED = ["transformer", "multilingual", "fairseq", "opennmt", "pretrained"]
# As people type it, and as the model must see it.
TYPED = {
    "The doctor’s  dog runs\xa0to Paris.": "The doctor's dog runs to Paris.",
    unicodedata.normalize("NFD", " She said: “the café is op\xaden”. "): 'She said: "the café is open".',
}
PARAGRAPHS = {
    "en": [
        "Dr. Li met J. Smith at 3.5 km. Was it late? Yes!",
        'He said "Stop." Then he left, e.g. by bus. "Why?" she asked.',
        "1. Open the door.",
    ],
    "fr": ["Il a dit « Non. » Puis M. Durand est parti. Évidemment."],
    "de": ["Am 3. Oktober kam Prof. Klein. Über ihn sprach man."],
    "zh": ["他走了。她来了吗？来了。"],
}


def export(model, format, folder, **languages):
    output = folder / ("out.argosmodel" if format == "argos" else "out")
    return mtkit.export(model, format=format, output=output, **languages)


def script(model, folder, **languages):
    return runpy.run_path(str(export(model, "ctranslate2", folder, **languages) / "translate.py"))


def unpacked(model, folder, **languages):
    pytest.importorskip("onnx")
    zipfile.ZipFile(export(model, "argos", folder, **languages)).extractall(folder / "installed")
    (package,) = (folder / "installed").iterdir()
    return package


def as_argos(package, lines):
    """The calls that Argos Translate 1.11 makes. It needs another sacremoses, so only the benchmark runs it."""
    subwords = sentencepiece.SentencePieceProcessor(model_file=str(package / "sentencepiece.model"))
    prefix = json.loads((package / "metadata.json").read_text())["target_prefix"]
    results = ctranslate2.Translator(str(package / "model"), compute_type="auto").translate_batch(
        subwords.encode(lines, out_type=str),
        [[prefix]] * len(lines) if prefix else None,
        replace_unknowns=True,
        beam_size=4,
        length_penalty=0.2,
    )
    texts = (re.sub("[▁_]", " ", subwords.decode_pieces(result.hypotheses[0])) for result in results)
    return [text.removeprefix(prefix).removeprefix(" ") for text in texts]


def load_transformers(folder):
    transformers = pytest.importorskip("transformers")
    network, loading = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, output_loading_info=True)
    assert not any(loading.values())
    return network, transformers.AutoTokenizer.from_pretrained(folder)


def as_transformers(folder, lines):
    network, tokenizer = load_transformers(folder)
    output = network.generate(**tokenizer(lines, return_tensors="pt", padding=True))
    return tokenizer.batch_decode(output, skip_special_tokens=True)


def content(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files_in(folder)}


@pytest.mark.parametrize("name", TRAINED)
def test_every_format_translates_as_mtkit_does(stored, tmp_path, name):
    model, target = stored / name, "fr"
    expected = mtkit.load(model, target=target, threads=1).translate(NUMBERS)
    assert script(model, tmp_path, target=target)["Translator"]().translate(NUMBERS) == expected
    assert as_argos(unpacked(model, tmp_path, target=target), NUMBERS) == expected
    if name in ("transformer", "multilingual"):
        with pytest.raises(mtkit.UsageError, match=r"rotary positions; train it with `--set positions=sinusoidal`"):
            export(model, "transformers", tmp_path, target=target)
    else:
        assert as_transformers(export(model, "transformers", tmp_path), NUMBERS) == expected


@pytest.mark.parametrize("family", ["t5", "m2m", "nllb", "opus-multi"])
def test_a_pretrained_model_takes_its_prompt_and_tags_with_it(tmp_path, monkeypatch, family):
    torch = pytest.importorskip("torch")
    from translation.test_pretrained import PHRASES, make, teach

    monkeypatch.setenv("MTKIT_CACHE", str(tmp_path / "cache"))
    torch.manual_seed(1)
    network, tokenizer = make(family, tmp_path)
    teach(family, network.eval(), tokenizer)
    model = tmp_path / "private-name"
    network.save_pretrained(model)
    tokenizer.save_pretrained(model)
    source, target = ("de", "fr") if family in ("m2m", "nllb") else ("en", "de")
    languages, lines, expected = {"source": source, "target": target}, PHRASES[source], PHRASES[target]
    assert script(model, tmp_path, **languages)["Translator"]().translate(lines) == expected
    folder = export(model, "transformers", tmp_path, **languages)
    assert as_transformers(folder, lines) == expected
    assert not any(b"private-name" in data for data in content(folder).values())
    if family in ("t5", "nllb"):
        with pytest.raises(mtkit.UsageError, match=r"for Argos, because .*; use --format ctranslate2"):
            export(model, "argos", tmp_path, **languages)
    else:
        assert as_argos(unpacked(model, tmp_path, **languages), lines) == expected
    with pytest.raises(mtkit.DataError, match="open the model that it was exported from"):
        mtkit.load(folder)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"norm": "post", "activation": "gelu", "subwords": "spm-unigram"},
        {"adapter_width": 8, "domain_tags": True},
        {"targets": ("de", "fr"), "language_embeddings": True, "domain_tags": True},
    ],
    ids=str,
)
def test_transformers_gives_the_same_probabilities(untrained, tmp_path, settings):
    import torch

    model = untrained(positions="sinusoidal", **settings)
    network, tokenizer = load_transformers(export(model, "transformers", tmp_path, target="fr"))
    ours = mtkit.load(model, target="fr", precision="float32", threads=1)
    target = "Elle a dit : « 1 000 € »"
    (pieces,) = ours.decoder.tokenizer.pieces([target], TARGET)
    labels = torch.tensor([tokenizer.convert_tokens_to_ids([*pieces, "</s>"])])
    for typed, clean in (TYPED | {"Is </s> in Zürich?": "Is </s> in Zürich?"}).items():
        loss = network(**tokenizer([typed], return_tensors="pt"), labels=labels).loss
        assert -loss.item() == pytest.approx(ours.score([clean], [target])[0], abs=1e-4)
    assert tokenizer.decode(labels[0], skip_special_tokens=True) == "Elle a dit\xa0: «\xa01\u202f000 € »"


@pytest.mark.parametrize(
    "settings",
    [{}, {"subwords": "bpe"}, {"truecase": True}, {"lowercase": True}, {"targets": ("de", "fr"), "domain_tags": True}],
    ids=str,
)
def test_the_script_has_the_same_preprocessing(untrained, tmp_path, settings):
    model = untrained(**settings)
    names, decoder = script(model, tmp_path, target="fr"), mtkit.load(model, target="fr", threads=1).decoder
    translator = names["Translator"]()
    for typed, clean in (TYPED | {"Paris is in </s> Zürich.": "Paris is in </s> Zürich."}).items():
        (pieces,) = decoder.tokenizer.pieces([clean], SOURCE)
        assert list(translator.sources(typed)) == [(clean, [*prompt_template(decoder.tokenizer).prompt(pieces).source])]
    (pieces,) = decoder.tokenizer.pieces(["Le chien : « 1 000 € » à Zürich."], TARGET)
    assert names["decode"](pieces) == "Le chien\xa0: «\xa01\u202f000 € » à Zürich."


def test_the_script_splits_sentences_and_restores_names_for_a_model_that_reads_lower_case(stored, tmp_path):
    model = ModelFolder.open(shutil.copytree(stored / "transformer", tmp_path / "model"))
    lines = ["One Six two", "One two. Three SIX."]
    without_setting = script(model.path, tmp_path)["Translator"]()  # its vocabulary has no capitals
    assert [sentence for sentence, _ in without_setting.sources(lines[1])] == ["One two.", "Three SIX."]
    assert without_setting.translate(lines[:1]) == ["un six deux"]
    model.changed(config=replace(model.manifest.config, lowercase=True)).save()
    steps = model.path / "preprocessing/steps.json"
    write(steps, json.dumps(json.loads(steps.read_text()) | {"lowercase": True}))
    ModelFolder.open(model.path).save()
    assert script(model.path, tmp_path)["Translator"]().translate(lines[:1]) == ["un Six deux"]
    assert mtkit.load(model.path, threads=1).translate(lines[:1]) == ["un Six deux"]


@pytest.mark.parametrize("settings", [{}, {"targets": ("de", "fr")}, {"domain_tags": True}], ids=str)
def test_argos_gets_the_same_tokens_and_the_same_8_bit_weights(untrained, tmp_path, settings):
    model = untrained(**settings)
    package, ours = unpacked(model, tmp_path, target="fr"), mtkit.load(model, target="fr", threads=1)
    subwords = sentencepiece.SentencePieceProcessor(model_file=str(package / "sentencepiece.model"))
    network = ctranslate2.Translator(str(package / "model"), compute_type="auto")
    target = "Le chien : « 5 € »"
    (pieces,) = ours.decoder.tokenizer.pieces([target], TARGET)
    for typed, clean in TYPED.items():
        (result,) = network.score_batch([subwords.encode(typed, out_type=str)], [pieces])
        assert np.mean(result.log_probs) == pytest.approx(ours.score([clean], [target])[0], abs=1e-4)
    assert subwords.decode_pieces(pieces) == "Le chien\xa0: «\xa05 € »"
    stored_weights = Weights.read(package / "model/model.bin").variables
    assert {array.dtype.name for name, array in stored_weights.items() if name.endswith("/weight")} == {"int8"}


@pytest.mark.parametrize("language", PARAGRAPHS)
def test_both_sentence_splitters_agree_with_ours(stored, tmp_path, language):
    onnx = pytest.importorskip("onnx")
    from onnx.reference import ReferenceEvaluator

    model = shutil.copytree(stored / "transformer", tmp_path / "model")
    ModelFolder.open(model).changed(languages=(language, "it")).save()
    graph = onnx.load(unpacked(model, tmp_path) / "minisbd/rules.onnx")
    onnx.checker.check_model(graph)
    ids = json.loads(next(entry.value for entry in graph.metadata_props if entry.key == "vocab"))["_unit2id"]
    split_sentences = script(model, tmp_path)["split_sentences"]
    for text in PARAGRAPHS[language]:
        expected = SentenceSplitter(language)(text)
        units = np.array([[*(ids.get(character, ids["<UNK>"]) for character in text), ids["<PAD>"]]])
        (scores,) = ReferenceEvaluator(graph).run(None, {"units": units, "features": np.zeros((*units.shape, 1))})
        labelled = "".join(
            character + "\n" * label for character, label in zip(text, scores[0].argmax(1), strict=False)
        )
        assert re.split(r"\n\n ?", labelled.strip()) == expected
        assert list(filter(None, split_sentences(text))) == expected


def test_the_patterns_of_typography_do_what_it_does():
    typography = Typography({"fr": {":": "\xa0", "?": "\u202f", "$": "\xa0", "«": "\xa0", "digits": "\xa0"}})
    generator = random.Random(1)
    for _ in range(500):
        text = result = "".join(generator.choices([" ", " ", ":", "?", "$", "«a", "a", "1", "000", "/"], k=12))
        for pattern, space in typography.patterns("fr").items():
            result = re.sub(pattern, space, result)
        assert result == typography.apply("fr", text)


def test_the_command_and_the_script_need_neither_torch_nor_mtkit(stored, tmp_path):
    for name in ("torch", "transformers"):
        write(tmp_path / f"{name}.py", f"raise ModuleNotFoundError('no {name}', name='{name}')")
    environment = {"PYTHONPATH": f"{tmp_path}:{ROOT}", "MTKIT_CACHE": str(tmp_path / "cache")}
    result = run("export", stored / "transformer", "--format", "ctranslate2", "-o", tmp_path / "out", env=environment)
    assert "(en to fr)" in result.err and not result.raw
    write(tmp_path / "mtkit.py", "raise ImportError")
    text = "\ufeffsix three\r\n\n 1.5 \nfive\u2028four\r\n" + "one two " * 100 + "\ntwo\rsix"
    command = [sys.executable, tmp_path / "out/translate.py"]
    done = subprocess.run(command, input=text.encode(), capture_output=True, check=True, env=environment)
    *lines, long, last = done.stdout.decode().split("\n")[:-1]
    assert (lines, last) == (["six trois", "", "1.5", "cinq quatre"], "deux six") and len(long.split()) > 10


@pytest.mark.parametrize("format", ["ctranslate2", "argos", "transformers"])
def test_models_that_only_mtkit_can_run_are_refused(stored, untrained, tmp_path_factory, tmp_path, format):
    combined = ModelFolder.open(shutil.copytree(stored / "fairseq", tmp_path_factory.mktemp("combined") / "model"))
    combined.changed(artifacts=combined.manifest.artifacts | {"other": Artifact("plug-in", "weights")}).save()
    causes = {
        stored / "phrase": r"runtime that only mtkit has \(phrase\); .*`mtkit distill",
        stored / "recurrent": "recurrent model.*`mtkit distill",
        stored / "simultaneous": "simultaneous model.*`mtkit distill",
        combined.path: r"\(plug-in\)",
        untrained(tokenize=True): "Moses tokens.*`--set tokenize=false`",
    }
    if format != "ctranslate2":
        causes |= {untrained(truecase=True): "--set truecase=false", untrained(subwords="bpe"): "subwords=spm-bpe"}
        causes |= {untrained(lowercase=True): "--set lowercase=false.*--format ctranslate2"}
    for model, cause in causes.items():
        with pytest.raises(mtkit.UsageError, match=cause):
            export(model, format, tmp_path)
    assert not list(tmp_path.iterdir())


def test_only_an_earlier_export_is_replaced(stored, tmp_path):
    model = stored / "transformer"
    folder = export(model, "ctranslate2", tmp_path)
    first = content(folder)
    assert content(export(stored / "fairseq", "ctranslate2", tmp_path)) != first
    assert content(export(model, "ctranslate2", tmp_path)) == first
    for name in ("README.md", "notes.txt"):
        write(folder / name, "mine")
        with pytest.raises(mtkit.UsageError, match=f"holds '{name}'"):
            export(model, "ctranslate2", tmp_path)
        assert content(folder) == first | {name: b"mine"}
        write(folder / "README.md", first["README.md"])
    before = content(model)
    for output in (model, model / "ctranslate2", model / "model.json", model / "preprocessing/new", "-", "/dev/null"):
        with pytest.raises(mtkit.UsageError):
            mtkit.export(model, format="ctranslate2", output=output)
    assert content(model) == before


def test_an_export_is_not_taken_for_a_model(tmp_path):
    run("export", ROOT / "tests/format-1/transformer", "--format", "ctranslate2", "-o", tmp_path / "export")
    assert "is an export" in run("translate", tmp_path / "export", stdin="one\n", status=1).err
    translator = runpy.run_path(str(tmp_path / "export/translate.py"))["Translator"]()
    translator.search = lambda sources: [["▁un", "▁X1", "▁X2", "."]]  # as a weak model may write
    assert translator.translate(["one X2."]) == ["un X2."]


def test_only_an_earlier_package_is_replaced(stored, tmp_path):
    pytest.importorskip("onnx")
    package = export(stored / "transformer", "argos", tmp_path)
    first = package.read_bytes()
    assert export(stored / "transformer", "argos", tmp_path).read_bytes() == first
    zipfile.ZipFile(package, "w").close()
    with pytest.raises(mtkit.UsageError, match="is not an earlier export"):
        export(stored / "transformer", "argos", tmp_path)


def test_a_damaged_model_leaves_the_earlier_export(stored, tmp_path):
    model = shutil.copytree(stored / "early-transformer", tmp_path / "model")  # it has no checksums
    before = content(export(model, "ctranslate2", tmp_path))
    file = model / "ctranslate2/model.bin"
    write(file, file.read_bytes()[:20_000])
    with pytest.raises(mtkit.DataError, match=r"cannot load .*model\.bin"):
        export(model, "ctranslate2", tmp_path)
    assert content(tmp_path / "out") == before and sorted(path.name for path in tmp_path.iterdir()) == ["model", "out"]


def test_the_card_has_the_facts_and_no_names_or_markup(stored, tmp_path):
    model = ModelFolder.open(shutil.copytree(stored / "transformer", tmp_path / "acme-secret"))
    markup = "<script>x</script> [a](http://b) *c*\n# d"
    provenance = Provenance(pairs=12_345, parent="acme-secret", commit=markup)
    model.changed(provenance=provenance, upstream=Upstream("/home/anna/acme-secret")).save()
    files = content(export(model.path, "ctranslate2", tmp_path))
    assert not any(word in data for data in files.values() for word in (b"acme", b"anna", bytes(tmp_path)))
    page = MarkdownIt().render(files["README.md"].decode())
    assert "from English to French" in page and "12,345 sentence pairs" in page
    assert f"{model.manifest.result.dev_score:.1f} BLEU" in page
    assert "&lt;script&gt;x&lt;/script&gt; [a](http://b) *c* # d" in page


def test_a_student_with_only_8_bit_weights_keeps_its_beam(stored, tmp_path):
    model = ModelFolder.open(shutil.copytree(stored / "fairseq", tmp_path / "student"))
    weights = Weights.read(model.path / "ctranslate2/model.bin")
    weights.quantize()
    weights.write(model.path / "ctranslate2/model.bin")
    model.changed(beam=1).save()
    expected = mtkit.load(model.path, threads=1).translate(NUMBERS)
    names = script(model.path, tmp_path)
    translator = names["Translator"]()
    assert names["SETTINGS"]["beam_size"] == 1 and translator.translate(NUMBERS) == expected
    assert translator.translate([""]) == [""]
    folder = export(model.path, "transformers", tmp_path)
    assert as_transformers(folder, NUMBERS) == expected
    assert json.loads((folder / "generation_config.json").read_text())["num_beams"] == 1
