"""Each family on a tiny model that has learnt a few phrases, with Transformers as the oracle; and the real t5-small."""

import io
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
import sentencepiece
from support import mtkit

from mtkit.backends.interface import Decoding
from mtkit.backends.loading import open_model, open_translator
from mtkit.errors import DataError, UsageError
from mtkit.recipes.finetuning import Adaptation, finetune
from mtkit.streams import Source

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

PHRASES = {
    "en": ["the dog runs", "a cat sleeps here", "good morning"],
    "fr": ["le chien court", "un chat dort ici", "bonjour à tous"],
    "de": ["der Hund läuft", "eine Katze schläft hier", "guten Morgen"],
}
NLLB = {"en": "eng_Latn", "fr": "fra_Latn", "de": "deu_Latn"}
TAGS = {"fr": ">>fra<<", "de": ">>deu<<"}
PROMPTS = {"fr": "in French: ", "de": "in German: "}
SIZES = {"d_model": 32, "max_position_embeddings": 128, "dropout": 0.0, "scale_embedding": True} | {
    f"{stack}_{name}": size
    for stack in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 2, "ffn_dim": 64, "layerdrop": 0.0}.items()
}
EXACT = Decoding(precision="float32", device="cpu", threads=1)
GREEDY = Decoding(beam=1, threads=1)


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MTKIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


def learn_pieces(folder):
    text = [*(line for lines in PHRASES.values() for line in lines), *PROMPTS.values()]
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text), model_writer=model, vocab_size=80, model_type="bpe", minloglevel=2, num_threads=1
    )
    (folder / "pieces").write_bytes(model.getvalue())
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).id_to_piece(list(range(3, 80)))
    return str(folder / "pieces"), pieces


def write_vocabulary(folder, tokens):
    (folder / "vocab.json").write_text(json.dumps({token: index for index, token in enumerate(tokens)}))
    return str(folder / "vocab.json")


def make(family, folder):
    """An untrained model and its tokenizer, laid out like the published ones."""
    spm, pieces = learn_pieces(folder)
    if family.startswith("opus"):
        tokens = ["</s>", "<unk>", *pieces, *(TAGS.values() if family == "opus-multi" else ()), "<pad>"]
        vocabulary, pad = write_vocabulary(folder, tokens), len(tokens) - 1
        tokenizer = transformers.MarianTokenizer(spm, spm, vocabulary, source_lang="en", target_lang="fr")
        ids = {"pad_token_id": pad, "decoder_start_token_id": pad, "eos_token_id": 0, "forced_eos_token_id": 0}
        config = transformers.MarianConfig(vocab_size=len(tokens), activation_function="swish", **ids, **SIZES)
        return transformers.MarianMTModel(config), tokenizer
    if family == "t5":
        scored = [(piece, -1.0) for piece in ["<pad>", "</s>", "<unk>", *pieces]]
        tasks = {f"translation_en_to_{code}": {"prefix": prompt} for code, prompt in PROMPTS.items()}
        sizes = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 1, "num_heads": 2, "dropout_rate": 0.0}
        config = transformers.T5Config(vocab_size=80, decoder_start_token_id=0, task_specific_params=tasks, **sizes)
        return transformers.T5ForConditionalGeneration(config), transformers.T5Tokenizer(scored, extra_ids=0)
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *pieces]
    if family == "m2m":
        tokenizer = transformers.M2M100Tokenizer(write_vocabulary(folder, tokens), spm)
        size = len(tokens) + len(tokenizer.lang_code_to_id) + tokenizer.num_madeup_words
    else:
        merges = [(p[:n], p[n:]) for p in pieces for n in range(1, len(p)) if {p[:n], p[n:]} <= set(pieces)]
        vocabulary = {token: index for index, token in enumerate(tokens)}
        tokenizer = transformers.NllbTokenizer(vocabulary, merges, legacy_behaviour=family == "nllb-legacy")
        size = len(tokenizer) + 2
    return transformers.M2M100ForConditionalGeneration(transformers.M2M100Config(vocab_size=size, **SIZES)), tokenizer


def directions(family):
    several = [("en", "fr"), ("en", "de")]
    return {"opus": several[:1], "opus-multi": several, "t5": several}.get(family, [*several, ("de", "fr")])


def request(family, tokenizer, source, target, line):
    """The source ids and the forced first output id, the way that Transformers documents it."""
    if family == "m2m":
        tokenizer.src_lang = source
        return tokenizer(line).input_ids, [tokenizer.get_lang_id(target)]
    if family.startswith("nllb"):
        tokenizer.src_lang = NLLB[source]
        return tokenizer(line).input_ids, [tokenizer.convert_tokens_to_ids(NLLB[target])]
    prefix = {"opus": "", "opus-multi": TAGS[target] + " ", "t5": PROMPTS[target]}[family]
    return tokenizer(prefix + line).input_ids, []


def teach(family, model, tokenizer):
    sources, labels = [], []
    for source, target in directions(family):
        for line, translation in zip(PHRASES[source], PHRASES[target], strict=True):
            ids, opening = request(family, tokenizer, source, target, line)
            sources.append(torch.tensor(ids))
            text = tokenizer(translation, add_special_tokens=False).input_ids
            labels.append(torch.tensor([*opening, *text, tokenizer.eos_token_id]))
    pad = torch.nn.utils.rnn.pad_sequence
    sources, labels = pad(sources, True, tokenizer.pad_token_id), pad(labels, True, -100)
    optimizer = torch.optim.Adam(model.parameters(), 0.01, betas=(0.8, 0.95))
    for _ in range(400):
        loss = model(sources, attention_mask=sources != tokenizer.pad_token_id, labels=labels).loss
        if loss < 0.02:
            break
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        if family.startswith("opus"):  # Marian starts from a zero vector, which Transformers stores as <pad>
            model.get_input_embeddings().weight.data[-1] = 0


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    made = {}

    def get(family):
        if family not in made:
            torch.manual_seed(1)
            model, tokenizer = make(family, tmp_path_factory.mktemp("pieces"))
            teach(family, model, tokenizer)
            folder = tmp_path_factory.mktemp(family)
            model.save_pretrained(folder)
            tokenizer.save_pretrained(folder)
            made[family] = folder, model.eval(), tokenizer
        return made[family]

    return get


def texts(translator, lines):
    return [best.text for best, *_ in translator.translate(lines)]


@pytest.mark.parametrize("family", ["opus", "opus-multi", "m2m", "nllb", "nllb-legacy", "t5"])
def test_each_family_translates_as_transformers_does(tiny, family):
    folder, model, tokenizer = tiny(family)
    for source, target in directions(family):
        found = open_translator(str(folder), EXACT, source, target).translate(PHRASES[source])
        for line, (best,) in zip(PHRASES[source], found, strict=True):
            ids, opening = request(family, tokenizer, source, target, line)
            theirs = model.generate(
                torch.tensor([ids]),
                forced_bos_token_id=opening[0] if opening else None,
                num_beams=4,
                early_stopping=False,
                max_length=40,
                output_scores=True,
                return_dict_in_generate=True,
            )
            written = theirs.sequences[0, 1 + len(opening) :]
            assert best.text == tokenizer.decode(written, skip_special_tokens=True)
            # Marian has no <pad>, so its export shares out the probability that Transformers gives to that.
            assert best.score == pytest.approx(theirs.sequences_scores.item(), abs=2e-3 if "opus" in family else 5e-4)
        assert texts(open_translator(str(folder), GREEDY, source, target), PHRASES[source]) == PHRASES[target]


@pytest.mark.parametrize(
    ("family", "asked", "code"),
    [
        ("nllb", "FR-ca", "fra_Latn"),
        ("nllb", "zh", "zho_Hans"),
        ("nllb", "zh-TW", "zho_Hant"),
        ("nllb", "ar", "arb_Arab"),
        ("nllb", "arz", "arz_Arab"),
        ("nllb", "fa", "pes_Arab"),
        ("nllb", "sw", "swh_Latn"),
        ("nllb", "ace_Arab", "ace_Arab"),
        ("nllb", "no", "nob_Latn"),
        ("m2m", "deu", "de"),
        ("m2m", "zh-Hans", "zh"),
        ("m2m", "nb", "no"),
        ("opus-multi", "de", "deu"),
    ],
)
def test_any_usual_code_finds_the_models_own(tiny, family, asked, code):
    from mtkit.backends.huggingface.directions import directed

    assert directed(open_model(str(tiny(family)[0])), "en", asked).manifest.languages[1] == code


@pytest.mark.parametrize(
    ("family", "source", "target", "message"),
    [
        ("t5", None, None, "add --to with one of de, fr"),
        ("t5", "fr", "de", "no --from fr; choose from en"),
        ("nllb", None, "fr", "add --from"),
        ("nllb", "en", "sr-Latn", "choose from srp_Cyrl"),
        ("nllb", "en", "French", "not a language code"),
        ("opus", None, "de", "no --to de; choose from fr"),
    ],
)
def test_a_direction_is_never_guessed(tiny, family, source, target, message):
    with pytest.raises(UsageError, match=message):
        open_translator(str(tiny(family)[0]), EXACT, source, target)


@pytest.mark.parametrize("family", ["opus", "m2m", "nllb", "t5"])
def test_special_tokens_in_the_input_are_text(tiny, family):
    codec = open_translator(str(tiny(family)[0]), EXACT, "en", "fr").codec
    (pieces,) = codec.encode(["a </s> <pad> fra_Latn __fr__ dog"])
    assert not {"</s>", "<pad>", "fra_Latn", "__fr__"} & set(pieces)


def test_a_folder_is_converted_once_and_again_when_it_changes(tiny, tmp_path):
    folder = shutil.copytree(tiny("opus")[0], tmp_path / "my model")
    weights = open_model(str(folder)).ctranslate2 / "model.bin"
    before = weights.stat().st_mtime_ns
    assert texts(open_translator(str(folder), GREEDY), ["good morning"]) == ["bonjour à tous"]
    assert weights.stat().st_mtime_ns == before
    shutil.copytree(tiny("opus-multi")[0], folder, dirs_exist_ok=True)
    assert texts(open_translator(str(folder), GREEDY, None, "de"), ["good morning"]) == ["guten Morgen"]


def test_a_converted_model_is_movable_and_needs_no_torch(tiny, tmp_path):
    moved = shutil.copytree(open_model(str(tiny("nllb")[0])).path, tmp_path / "moved")
    for model in (moved, tiny("nllb")[0]):
        command = [sys.executable, "-X", "importtime", "-m", "mtkit", "translate", model, "--from", "de", "--to", "fr"]
        done = subprocess.run(
            [*command, "--beam", "1"], input="guten Morgen\n", capture_output=True, text=True, check=True
        )
        assert done.stdout == "bonjour à tous\n"
        assert not {"torch", "transformers"} & set(done.stderr.split())


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_code_in_a_folder_is_never_run(tiny, tmp_path):
    folder = shutil.copytree(tiny("t5")[0], tmp_path / "model")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n")
    edit(folder / "config.json", auto_map={"AutoConfig": "own.Config", "AutoModelForSeq2SeqLM": "own.Model"})
    edit(folder / "tokenizer_config.json", auto_map={"AutoTokenizer": ["own.Tokenizer", "own.Tokenizer"]})
    assert texts(open_translator(str(folder), GREEDY, None, "de"), ["good morning"]) == ["guten Morgen"]
    edit(folder / "config.json", model_type="own")
    with pytest.raises(DataError, match="custom code"):
        open_model(str(folder))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: edit(folder / "config.json", model_type="gpt2"), "is a gpt2 model"),
        (lambda folder: edit(folder / "config.json", num_layers=2), "lacks .* weight"),
        (lambda folder: os.truncate(folder / "model.safetensors", 1000), "cannot load"),
        (lambda folder: (folder / "config.json").write_text("{"), "cannot load"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "tokenizer"),
    ],
)
def test_a_damaged_folder_is_refused_and_leaves_nothing(tiny, tmp_path, monkeypatch, damage, message):
    monkeypatch.setenv("MTKIT_CACHE", str(tmp_path / "cache"))
    folder = shutil.copytree(tiny("t5")[0], tmp_path / "model")
    damage(folder)
    with pytest.raises(DataError, match=message):
        open_model(str(folder))
    assert not [path for path in (tmp_path / "cache" / "pretrained").iterdir() if path.is_dir()]


@pytest.mark.parametrize("name", ["hf:", "hf:/models/t5", "hf:../t5", "hf:a/b/c"])
def test_a_hub_name_is_not_a_path(name):
    assert "not a hub name" in mtkit("translate", name, status=2).err


def test_t5_small_translates_english_to_french_and_german_offline():
    name, lines = "google-t5/t5-small", ["The house is wonderful.", "Two dogs are playing in the snow."]
    try:
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    except OSError:
        pytest.skip(f"needs {name} from the Hugging Face hub")
    for code, language in (("fr", "French"), ("de", "German")):
        batch = tokenizer(
            [f"translate English to {language}: {line}" for line in lines], padding=True, return_tensors="pt"
        )
        theirs = tokenizer.batch_decode(model.generate(**batch, num_beams=4, max_length=40), skip_special_tokens=True)
        assert texts(open_translator(f"hf:{name}", EXACT, "en", code), lines) == theirs
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": os.environ["MTKIT_CACHE"]}
    result = mtkit("translate", f"hf:{name}", "--to", "de", "-j", 1, stdin=f"{lines[0]}\n\n", env=offline)
    assert result.lines == ["Das Haus ist wunderbar.", ""]


@pytest.mark.parametrize(("family", "method"), [("opus", "plain"), ("m2m", "lora"), ("nllb", "plain"), ("t5", "lora")])
def test_each_family_can_be_finetuned_and_stays_what_transformers_reads(tiny, family, method, tmp_path):
    folder, _, tokenizer = tiny(family)
    taught = list(zip(PHRASES["en"], PHRASES["fr"][::-1], strict=True))
    settings = {"learning_rate": 0.01, "dropout": 0.0, "threads": 1, "validate_every": 80, "precision": "fp32"}
    dev = Source.of([(source, f"{target} .") for source, target in taught])
    asked = Adaptation(
        str(folder), Source.of(taught), tmp_path / "new", dev, method=method, settings=settings, steps=80
    )
    verdict = finetune(replace(asked, languages=("en", "fr")))[1]
    assert verdict.comparisons[1].change > 20
    assert texts(open_translator(str(asked.output), EXACT), PHRASES["en"]) == PHRASES["fr"][::-1]
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(asked.output / "weights")
    ids, opening = request(family, tokenizer, "en", "fr", taught[0][0])
    written = model.generate(torch.tensor([ids]), forced_bos_token_id=opening[0] if opening else None, max_length=40)
    assert tokenizer.decode(written[0, 1 + len(opening) :], skip_special_tokens=True) == taught[0][1]
    if family == "nllb":
        child = replace(asked, model=str(asked.output), output=tmp_path / "child", steps=1, method="auto")
        assert finetune(child)[1].comparisons[1].parent == verdict.comparisons[1].new
        with pytest.raises(UsageError, match="a native model can"):
            finetune(replace(child, method="adapter"))
