"""Each family on a tiny model that has learnt a few phrases, with Transformers as the oracle; and the real t5-small."""

import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace

import pytest
import sentencepiece
from support import mtkit, write

from mtkit.errors import DataError, UsageError
from mtkit.inference.options import RuntimeOptions
from mtkit.inference.translator import Translator
from mtkit.models.config import Settings
from mtkit.models.loading import choose_direction, open_model
from mtkit.models.pretrained.tokenizer import PretrainedTokenizer
from mtkit.models.tokenizer import SOURCE, TARGET
from mtkit.recipes.finetuning import Adaptation, finetune
from mtkit.streams import Source
from mtkit.training.dataset import flatten

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

PHRASES = {
    "en": ["the dog runs", "a cat sleeps here", "good morning"],
    "fr": ["le chien court", "un chat dort ici", "bonjour à tous"],
    "de": ["der Hund läuft", "eine Katze schläft hier", "guten Morgen"],
}
NLLB = {"en": "eng_Latn", "fr": "fra_Latn", "de": "deu_Latn"}
MBART = {"en": "en_XX", "fr": "fr_XX", "de": "de_DE"}
TAGS = {"fr": ">>fra<<", "de": ">>deu<<", "pt": ">>por<<", "pt-BR": ">>pob<<"}
MADLAD = ["<2fr>", "<2fr_CA>", "<2de>", "<2pt>", "<2zh>", "<2zh_Hant>", "<2zh_Latn>", "<2hi>", "<2hi_Latn>", "<2sr>"]
MADLAD += ["<2sh>", "<2ca>", "<2CA>", "<2Latn>", "<2translate>"]
PROMPTS = {"fr": "in French: ", "de": "in German: "}
# Only sizes differ from the published configurations, so M2M-100 has its LayerDrop.
SIZES = {"d_model": 32, "max_position_embeddings": 128, "scale_embedding": True} | {
    f"{stack}_{name}": size
    for stack in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 2, "ffn_dim": 64}.items()
}
T5_SIZES = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 1, "num_heads": 2}
EXACT = RuntimeOptions(precision="float32", device="cpu", threads=1)
INT8 = RuntimeOptions(threads=1)
STEPS = 150  # of fine-tuning; half as many are enough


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
        config = transformers.T5Config(vocab_size=88, decoder_start_token_id=0, task_specific_params=tasks, **T5_SIZES)
        return transformers.T5ForConditionalGeneration(config), transformers.T5Tokenizer(scored, extra_ids=0)
    if family == "madlad":  # a T5 with other ids, gated layers, and an output layer of its own
        scored = [(piece, -1.0) for piece in ["<unk>", "<s>", "</s>", *MADLAD, *pieces]]
        ids = {"decoder_start_token_id": 0, "pad_token_id": 1, "eos_token_id": 2, "vocab_size": len(scored)}
        config = transformers.T5Config(feed_forward_proj="gated-gelu", tie_word_embeddings=False, **ids, **T5_SIZES)
        model = transformers.T5ForConditionalGeneration(config)
        model.lm_head.weight = torch.nn.Parameter(0.1 * torch.randn_like(model.lm_head.weight))
        return model, transformers.T5Tokenizer(scored, pad_token="<s>", extra_ids=0)
    if family == "mbart":
        tokenizer = transformers.MBart50Tokenizer([(piece, -1.0) for piece in ["<unk>", "<s>", "</s>", *pieces]])
        options = {"vocab_size": len(tokenizer), "decoder_start_token_id": 2, "activation_function": "relu"}
        return transformers.MBartForConditionalGeneration(transformers.MBartConfig(**options, **SIZES)), tokenizer
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *pieces]
    if family == "m2m":
        tokenizer = transformers.M2M100Tokenizer(write_vocabulary(folder, tokens), spm)
        size, layerdrop = len(tokens) + len(tokenizer.lang_code_to_id) + tokenizer.num_madeup_words, 0.05
    else:
        merges = [(p[:n], p[n:]) for p in pieces for n in range(1, len(p)) if {p[:n], p[n:]} <= set(pieces)]
        vocabulary = {token: index for index, token in enumerate(tokens)}
        tokenizer = transformers.NllbTokenizer(vocabulary, merges, legacy_behaviour=family == "nllb-legacy")
        size, layerdrop = len(tokenizer) + 2, 0.0
    config = transformers.M2M100Config(
        vocab_size=size, encoder_layerdrop=layerdrop, decoder_layerdrop=layerdrop, **SIZES
    )
    return transformers.M2M100ForConditionalGeneration(config), tokenizer


def directions(family):
    several = [("en", "fr"), ("en", "de")]
    return {"opus": several[:1], "opus-multi": several, "t5": several, "madlad": several}.get(
        family, [*several, ("de", "fr")]
    )


def request(family, tokenizer, source, target, line):
    """The source ids and the forced first output id, the way that Transformers documents it."""
    if family == "m2m":
        tokenizer.src_lang = source
        return tokenizer(line).input_ids, [tokenizer.get_lang_id(target)]
    if family.startswith(("nllb", "mbart")):
        codes = MBART if family == "mbart" else NLLB
        tokenizer.src_lang = codes[source]
        return tokenizer(line).input_ids, [tokenizer.convert_tokens_to_ids(codes[target])]
    prefix = {"opus": "", "opus-multi": TAGS[target] + " ", "t5": PROMPTS[target], "madlad": f"<2{target}> "}[family]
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
            teach(family, model.eval(), tokenizer)
            folder = tmp_path_factory.mktemp(family)
            model.save_pretrained(folder)
            tokenizer.save_pretrained(folder)
            made[family] = folder, model.eval(), tokenizer
        return made[family]

    return get


def tokenizer_of(model, source, target):
    return PretrainedTokenizer(choose_direction(open_model(str(model)), source, target))


@pytest.mark.parametrize("family", ["opus", "opus-multi", "m2m", "nllb", "nllb-legacy", "mbart", "madlad", "t5"])
def test_each_family_translates_as_transformers_does(tiny, family):
    folder, model, tokenizer = tiny(family)
    for source, target in directions(family):
        found = Translator(folder, source, target, EXACT).search(PHRASES[source])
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
        assert Translator(folder, source, target, INT8).translate(PHRASES[source], beam=1) == PHRASES[target]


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
        ("nllb", "ps", "pbt_Arab"),
        ("nllb", "qu", "quy_Latn"),
        ("nllb", "ak", "aka_Latn"),
        ("nllb", "ko-Kore", "kor_Hang"),
        ("nllb", "fa-AF", "prs_Arab"),
        ("m2m", "deu", "__de__"),
        ("m2m", "zh-Hans", "__zh__"),
        ("m2m", "nb", "__no__"),
        ("m2m", "nso", "__ns__"),
        ("m2m", "pbt_Arab", "__ps__"),
        ("mbart", "pt-BR", "pt_XX"),
        ("mbart", "zh", "zh_CN"),
        ("mbart", "ar", "ar_AR"),
        ("madlad", "pt", "<2pt>"),
        ("madlad", "pt-BR", "<2pt>"),
        ("madlad", "fr-CA", "<2fr_CA>"),
        ("madlad", "zh-CN", "<2zh>"),
        ("madlad", "zh-TW", "<2zh_Hant>"),
        ("madlad", "hin", "<2hi>"),
        ("madlad", "cat", "<2ca>"),
        ("madlad", "sr-Latn", "<2sh>"),
        ("opus-multi", "de", ">>deu<<"),
        ("opus-multi", "pt", ">>por<<"),
        ("opus-multi", "pt-PT", ">>por<<"),
        ("opus-multi", "pt-BR", ">>pob<<"),
        ("opus-multi", "pob", ">>pob<<"),
    ],
)
def test_any_usual_code_finds_the_models_own(tiny, family, asked, code):
    before, _, opening = tokenizer_of(tiny(family)[0], "en", asked).template
    assert (opening or before)[-1] == code


@pytest.mark.parametrize(
    ("asked", "code"), [("pt-BR", "pt_BR"), ("por-br", "pt_BR"), ("pt_br", "pt_br"), ("pt", "pt"), ("pt-AO", "pt")]
)
def test_two_spellings_of_one_tag_are_not_ambiguous(tiny, asked, code):
    folder = open_model(str(tiny("opus-multi")[0]))
    folder.manifest.tokenizer.targets = ["fr", "pt", "pt_BR", "pt_PT", "pt_br"]
    assert choose_direction(folder, "en", asked).manifest.languages[1] == code


def test_a_model_reads_a_script_that_it_does_not_write(tiny):
    assert choose_direction(open_model(str(tiny("m2m")[0])), "zh-TW", "en").manifest.languages == ("zh", "en")


def test_nllb_gets_the_punctuation_that_its_subwords_were_learnt_on(tiny):
    typeset, plain = "“the dog’s cat” – here…", '"the dog\'s cat" - here...'
    tokenizer = tokenizer_of(tiny("nllb")[0], "en", "fr")
    assert tokenizer.pieces([typeset], SOURCE) == tokenizer.pieces([plain], SOURCE)
    assert (
        tokenizer.pieces(["the—dog"], SOURCE)
        == tokenizer.pieces(["the - dog"], SOURCE)
        != tokenizer.pieces(["the—dog"], TARGET)
    )
    other = tokenizer_of(tiny("t5")[0], "en", "fr")
    assert other.pieces([typeset], SOURCE) != other.pieces([plain], SOURCE)


def test_byte_pieces_are_written_as_text(tiny):
    tokenizer = tokenizer_of(tiny("madlad")[0], None, "fr")
    assert tokenizer.decode([["▁c", "<0xC5>", "<0x93>", "ur"]], TARGET) == ["cœur"]


@pytest.mark.parametrize(
    ("family", "source", "target", "message"),
    [
        ("t5", None, None, "add --to with one of de, fr"),
        ("t5", "fr", "de", "no --from fr; choose from en"),
        ("nllb", None, "fr", "add --from"),
        ("nllb", "en", "sr-Latn", "choose from srp_Cyrl"),
        ("nllb", "en", "French", "not a language code"),
        ("m2m", "en", "zh-TW", "no --to zh-TW; choose from zh"),
        ("m2m", "en", "sr-Latn", "no --to sr-Latn; choose from sr"),
        ("mbart", "en", "zh-Hant", "choose from zh_CN"),
        ("madlad", None, None, "add --to"),
        ("madlad", None, "sv", "no --to sv"),
        ("opus", None, "de", "no --to de; choose from fr"),
    ],
)
def test_a_direction_is_never_guessed(tiny, family, source, target, message):
    with pytest.raises(UsageError, match=message):
        Translator(tiny(family)[0], source, target, EXACT)


@pytest.mark.parametrize(("kind", "message"), [("one-to-many", "no --from de"), ("many-to-one", "no --to fr")])
def test_an_english_centric_mbart_refuses_other_directions(tiny, tmp_path, kind, message):
    folder = shutil.copytree(tiny("mbart")[0], tmp_path / f"mbart-large-50-{kind}-mmt")
    with pytest.raises(UsageError, match=f"{message}; choose from en_XX"):
        Translator(folder, "de", "fr", EXACT)


@pytest.mark.parametrize("family", ["opus", "m2m", "nllb", "mbart", "madlad", "t5"])
def test_special_tokens_in_the_input_are_text(tiny, family):
    tokenizer = tokenizer_of(tiny(family)[0], "en", "fr")
    (pieces,) = tokenizer.pieces(["a </s> <pad> fra_Latn __fr__ fr_XX <2fr> dog"], SOURCE)
    assert not {"</s>", "<pad>", "fra_Latn", "__fr__", "fr_XX", "<2fr>"} & set(pieces)


def test_a_folder_is_converted_once_and_again_when_it_changes(tiny, tmp_path):
    folder = shutil.copytree(tiny("opus")[0], tmp_path / "my model")
    weights = open_model(str(folder)).path / "ctranslate2" / "model.bin"
    before = weights.stat().st_mtime_ns
    assert Translator(folder, options=INT8).translate(["good morning"], beam=1) == ["bonjour à tous"]
    assert weights.stat().st_mtime_ns == before
    shutil.copytree(tiny("opus-multi")[0], folder, dirs_exist_ok=True)
    assert Translator(folder, None, "de", INT8).translate(["good morning"], beam=1) == ["guten Morgen"]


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
    assert Translator(folder, None, "de", INT8).translate(["good morning"], beam=1) == ["guten Morgen"]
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
        assert Translator(f"hf:{name}", "en", code, EXACT).translate(lines) == theirs
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": os.environ["MTKIT_CACHE"]}
    result = mtkit("translate", f"hf:{name}", "--to", "de", "-j", 1, stdin=f"{lines[0]}\n\n", env=offline)
    assert result.lines == ["Das Haus ist wunderbar.", ""]


def adaptation(model, pairs, output, **options):
    """The dev pairs differ from the training pairs by a word on each side, or they would be removed from training."""
    settings = {"learning_rate": 0.01, "dropout": 0.0, "threads": 1, "validate_every": 1000, "precision": "fp32"}
    dev = Source.of([(f"a {source}", f"{target} un") for source, target in pairs])
    options = {"languages": ("en", "fr"), "method": "plain", "steps": 1} | options
    return Adaptation(str(model), Source.of(pairs), output, dev, settings=settings, **options)


@pytest.mark.parametrize(
    ("family", "method"),
    [("opus", "plain"), ("m2m", "plain"), ("nllb", "plain"), ("mbart", "plain"), ("madlad", "plain"), ("t5", "lora")],
)
def test_each_family_learns_new_characters_and_stays_what_transformers_reads(tiny, family, method, tmp_path):
    sources, targets = ["the dog runs", "a cat sleeps {}", "good morning"], ["un cœur", "le chat {}", "à ø’"]
    asked = adaptation(tiny(family)[0], list(zip(sources, targets, strict=True)), tmp_path / "new", steps=STEPS)
    report, _ = finetune(replace(asked, method=method))
    assert report.details["added_characters"] == list("{}øœ’") and "{ } ø œ ’" in " ".join(report.notes)
    # By default, "{}" is a placeholder that the model never sees.
    assert Translator(asked.output, options=EXACT).translate(sources, protect=False) == targets
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(asked.output / "weights")
    tokenizer = transformers.AutoTokenizer.from_pretrained(asked.output / "weights")
    assert tokenizer.unk_token_id not in tokenizer("cœur").input_ids
    ids, opening = request(family, tokenizer, "en", "fr", sources[0])
    written = model.generate(torch.tensor([ids]), forced_bos_token_id=opening[0] if opening else None, max_length=40)
    assert tokenizer.decode(written[0, 1 + len(opening) :], skip_special_tokens=True) == targets[0]

    child = adaptation(asked.output, [("good dog", "le chien ß"), *zip(sources, targets, strict=True)], tmp_path / "2")
    report, _ = finetune(replace(child, settings=child.settings | {"learning_rate": 1e-6}, languages=(None, None)))
    assert report.details["added_characters"] == ["ß"]
    assert Translator(child.output, options=EXACT).translate(sources, protect=False) == targets
    with pytest.raises(UsageError, match="a native model can"):
        finetune(replace(child, method="adapter"))


@pytest.mark.parametrize(("language", "tokenizer"), [("zho_Hans", "zh"), ("jpn_Jpan", "char")])
def test_scores_use_the_tokeniser_of_the_target_language(tiny, language, tokenizer, tmp_path):
    pairs = [("the dog runs", "那只狗在公园里跑步")]
    asked = adaptation(tiny("nllb")[0], pairs, tmp_path / "new", languages=("en", language), steps=STEPS)
    report, verdict = finetune(replace(asked, dev=Source.of([("a the dog runs", "那只狗在公园里跑")])))
    assert f"tok:{tokenizer}|" in verdict.comparisons[0].signature
    assert report.details["dev_score"] > 30  # by words, it would be 0


def test_a_model_that_cannot_be_told_a_target_keeps_the_one_it_was_finetuned_on(tiny, tmp_path):
    folder = shutil.copytree(tiny("t5")[0], tmp_path / "model")
    edit(folder / "config.json", task_specific_params=None)
    finetune(adaptation(folder, [("good dog", "le chien")], tmp_path / "new"))
    with pytest.raises(UsageError, match="no --to de; choose from fr"):
        Translator(tmp_path / "new", None, "de", EXACT)


def test_a_revision_is_the_one_that_is_finetuned_and_recorded(tiny, tmp_path):
    repository, commits = tmp_path / "hub" / "models--org--model", {"main": "a" * 40, "v1": "b" * 40}
    (repository / "refs").mkdir(parents=True)
    for (revision, commit), family in zip(commits.items(), ("t5", "opus"), strict=True):
        write(repository / "refs" / revision, commit)
        shutil.copytree(tiny(family)[0], repository / "snapshots" / commit)
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    options = ["--dev", write(tmp_path / "dev.tsv", "a cat\tun chat\n"), "--steps", 1, "--set", "threads=1"]
    mtkit("finetune", "hf:org/model@v1", *options, "-o", tmp_path / "new", stdin="good dog\tle cœur\n", env=offline)
    assert json.loads((tmp_path / "new/weights/config.json").read_text())["model_type"] == "marian"
    assert open_model(str(tmp_path / "new")).manifest.provenance.commit == commits["v1"]


# A thread of Gloo's that outlives the command aborts the process only now and then, so this looks for the thread.
COMMAND_THEN_THREADS = """
import atexit, pathlib
from mtkit.cli import main
atexit.register(lambda: print("threads:", *(f.read_text() for f in pathlib.Path("/proc/self/task").glob("*/comm"))))
main()
"""


def test_layerdrop_trains_under_torchrun_and_the_job_ends_cleanly(tiny, tmp_path):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--local-addr", "127.0.0.1"]
    command += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    command += [write(tmp_path / "command.py", COMMAND_THEN_THREADS), "finetune", tiny("m2m")[0], "-o", "new"]
    command += [write(tmp_path / "pairs.tsv", "the dog\tle cœur\ngood morning\tbonjour\n"), "--from=en", "--to=fr"]
    command += ["--dev", write(tmp_path / "dev.tsv", "a cat\tun chat\n"), "--method=plain", "--set=patience=0"]
    command += ["--steps=40"]  # enough for each process to skip a layer that the other does not
    done = subprocess.run(command, cwd=tmp_path, input="", capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("threads:") == 2 and "gloo" not in done.stdout
    assert open_model(str(tmp_path / "new")).manifest.finished


UNEVEN_PAIRS = [([5, 6, 7, 8, 9], [10, 11]), ([12, 13], [14, 15, 16, 17]), ([18, 19, 20], [21, 22, 23])]


@pytest.mark.parametrize("family", ["opus", "nllb", "mbart", "t5"])
@pytest.mark.parametrize(("multiple", "dtype"), [(1, "float32"), (8, "float32"), (8, "float16")])
def test_a_padded_batch_has_the_gradient_of_its_single_pairs(family, multiple, dtype, tmp_path, monkeypatch):
    from mtkit.training.adapters import pretrained

    monkeypatch.setitem(pretrained.LENGTH_MULTIPLES, "cpu", multiple)
    torch.manual_seed(1)
    model, _ = make(family, tmp_path)
    network = pretrained._PretrainedModel(model, range(0), Settings(label_smoothing=0), 1, getattr(torch, dtype)).eval()
    loss = network.forward_backward(*flatten(UNEVEN_PAIRS), 1.0)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    expected = 0
    for source, target in UNEVEN_PAIRS:
        inputs = torch.tensor([[model.config.decoder_start_token_id, *target[:-1]]])
        logits = model(torch.tensor([source]), decoder_input_ids=inputs).logits[0]
        expected += torch.nn.functional.cross_entropy(logits, torch.tensor(target), reduction="sum")
    ours = torch.cat([weight.grad.flatten() for weight in weights])
    theirs = torch.cat([gradient.flatten() for gradient in torch.autograd.grad(expected, weights)])
    tolerance = 0.05 if dtype == "float16" and family != "t5" else 1e-4  # T5 must stay in fp32
    assert loss.item() == pytest.approx(expected.item(), rel=tolerance)
    assert (ours - theirs).norm() < tolerance * theirs.norm()


@pytest.mark.parametrize("family", ["opus", "nllb", "mbart", "t5"])
def test_finetuning_never_waits_for_the_device(family, tmp_path, monkeypatch):
    """Tensors on the meta device have no values, so any attempt to read one fails."""
    from mtkit.training.adapters import pretrained

    network = pretrained._PretrainedModel(make(family, tmp_path)[0], range(20, 22), Settings(), 1, torch.float32)
    monkeypatch.setattr(torch, "autocast", lambda *arguments, **options: nullcontext())  # it refuses that device
    assert network.to("meta").forward_backward(*flatten(UNEVEN_PAIRS), 1.0).is_meta
