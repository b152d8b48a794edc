# Change anything here and run make again: it redoes only what the change touches.
SRC = {source}
TGT = {target}
BACKEND = {backend}

# The folders of raw/ that hold your own test sets. More are held out of each corpus.
TESTS = test

# Options for each command; see `mtkit COMMAND --help`.
CLEAN =
LANGID =
RATIO_FILTER =
DEDUP =
SPLIT_GENERAL = --dev-size 1000 --test-size 1000
SPLIT_DOMAIN = --dev-size 200 --test-size 200
TRAIN = --minutes 60
SELECT = --top 100000
BACKTRANSLATE =
FINETUNE = --general work/general/train.tsv --minutes 20
DISTILL = --minutes 60
TRANSLATE =
STREAM_EVAL = --k 1,3,5,7,9

# Say yes to end with a small, fast student of the last model.
STUDENT = no

# Say no for a recurrent model, as stream-eval needs a Transformer. A phrase model is never measured.
LATENCY = yes

# stream-eval refuses a sentence that the model cannot take whole, so longer sources than this are left out of it.
STREAM_BYTES = 500
