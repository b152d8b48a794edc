"""The phrase backend, and training without pairs, on Multi30k English to French.

python benchmarks/unsupervised.py [phrase] [large] [hybrid] [denoise]

`hybrid` takes 60 minutes (or MTKIT_MINUTES), and `denoise` as long for each of GRU and LSTM. They get the first half of
the English captions and the second half of the French ones, and no dictionary. `large` trains on all of Europarl.
"""

import json
import os
import shutil

from harness import MTKIT, WORK, europarl, made, main, measure, show
from sacrebleu import corpus_bleu
from sacremoses import MosesPunctNormalizer, MosesTokenizer
from toolkits import bleu, data, lines

from mtkit.recipes.unsupervised.hybrid import REFINEMENTS

MINUTES = float(os.environ.get("MTKIT_MINUTES", 60))
HALF = 14_500


def train(model, arguments, one_core=False):
    shutil.rmtree(WORK / model, ignore_errors=True)
    timing = measure(f"{MTKIT} train {arguments} -o {model} --report {model}.json", one_core=one_core)
    return timing, json.loads((WORK / f"{model}.json").read_bytes())["details"]


def test_scores(model):
    """BLEU as the papers give it, in lower case and Moses's tokens; and cased sacreBLEU."""
    measure(f"{MTKIT} translate {model} {data('test_2016.en')} -q -o {model}.out")
    normalizer, tokenizer = MosesPunctNormalizer("fr"), MosesTokenizer("fr")
    ours, theirs = (
        [tokenizer.tokenize(normalizer.normalize(line.lower()), return_str=True) for line in lines(name)]
        for name in (f"{model}.out", data("test_2016.fr"))
    )
    return corpus_bleu(ours, [theirs], tokenize="none", force=True).score, bleu(lines(f"{model}.out"), "test_2016")


def dev():
    return f"--dev {data('val.en')} --dev {data('val.fr')}"


def phrase():
    timing, _ = train("phrase", f"en fr {data('train.en')} {data('train.fr')} {dev()} --backend phrase", True)
    show("phrase: seconds to train and tune, one core", timing.wall, at_most=300, note=f"[{timing.megabytes:.0f} MB]")
    lower, cased = test_scores("phrase")
    show("phrase: lower-case tokenised BLEU on test_2016", lower, at_least=50, note=f"[cased {cased:.1f}]")
    timing = measure(f"{MTKIT} translate phrase {data('test_2016.en')} -q", one_core=True)
    show("phrase: sentences a second, with loading", 1000 / timing.cpu, at_least=100)


def large():
    timing, details = train("phrase-large", f"fr en {europarl('tsv').name} --backend phrase --steps 1", True)
    show(
        "phrase on Europarl: megabytes", timing.megabytes, note=f"[{timing.wall:.0f} s, dev {details['dev_score']:.1f}]"
    )


def unsupervised(model, options):
    english = made("half.en", f"head -n {HALF} {data('train.en')}").name
    french = made("half.fr", f"tail -n {HALF} {data('train.fr')}").name
    return train(model, f"en fr --unsupervised --mono en={english} --mono fr={french} {dev()} {options}")


def word_by_word():
    """With no time for more, the first stage is the model."""
    _, details = unsupervised("word-by-word", "--backend phrase --minutes 0.01 -q")
    assert details["stage"] == "word by word"
    lower, cased = test_scores("word-by-word")
    show("word by word: lower-case tokenised BLEU on test_2016", lower, note=f"[cased {cased:.1f}]")
    return lower


def method(name, options, least):
    timing, details = unsupervised(name, f"{options} --minutes {MINUTES}")
    show(f"{name}: minutes", timing.wall / 60, at_most=MINUTES, note=f"[{timing.megabytes:.0f} MB]")
    lower, cased = test_scores(name)
    note = f"[cased {cased:.1f}; stage {details['stage']}]"
    show(f"{name}: lower-case tokenised BLEU on test_2016", lower, at_least=round(least, 2), note=note)
    return lower


def hybrid():
    score = method("hybrid", "", word_by_word() + 10)
    show("hybrid, against Lample et al. 2018", score, at_least=32.8)
    unsupervised("teacher", f"--backend phrase --steps {REFINEMENTS} -q")
    teacher, _ = test_scores("teacher")
    show("hybrid: BLEU gained over its phrase-based teacher", score - teacher, at_least=2, note=f"[from {teacher:.1f}]")


def denoise():
    least = word_by_word()
    for architecture in ("gru", "lstm"):
        method(f"denoise-{architecture}", f"--method denoise --set architecture={architecture}", least)


if __name__ == "__main__":
    main(phrase, large, hybrid, denoise)
