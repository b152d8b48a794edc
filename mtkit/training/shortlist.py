"""A lexical shortlist: the likely target subwords for each source subword. Decoding then scores only those."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mtkit.models.config import Settings
from mtkit.models.folder import ModelFolder
from mtkit.streams.files import write_text
from mtkit.streams.parallel import cores
from mtkit.training.dataset import EncodedCorpus

MIN_VOCABULARY = 6000  # below it, a batch's list would hold most subwords
MAX_PAIRS = 300_000  # to align
FREQUENT_TARGETS = 500  # the most frequent target subwords are on every list
MAX_TARGETS = 30  # for each source subword
MIN_PROB = 0.003


def is_useful(settings: Settings) -> bool:
    """Only CTranslate2 supports a shortlist, and only for a model with a single export."""
    return not (settings.recurrent or settings.simultaneous or settings.language_embeddings)


def write(folder: ModelFolder, corpus: EncodedCorpus, vocabulary: Sequence[str], parent: ModelFolder | None) -> None:
    """Write CTranslate2's vocabulary map: `source TAB targets` on each line. An empty source matches all."""
    if len(vocabulary) < MIN_VOCABULARY or (parent and not parent.shortlist.exists()):
        return
    from mtkit.lexicon.alignment import RaggedIds, learn

    pairs = np.linspace(0, len(corpus) - 1, min(corpus.distinct, MAX_PAIRS)).round().astype(np.int64)
    cells = RaggedIds(corpus.take(pairs), np.append(0, corpus.lengths(pairs).cumsum()), len(vocabulary))
    source, target = (cells.take(np.arange(side, 2 * len(pairs), 2)) for side in (0, 1))
    threads = folder.manifest.config.threads or cores()
    table = learn(source, target, model1=2, model2=1, min_prob=MIN_PROB, threads=threads)
    pieces = np.array(vocabulary, object)
    frequent = np.argsort(-np.bincount(target.ids, minlength=len(pieces)), kind="stable")[:FREQUENT_TARGETS]
    lists: dict[str, list[str]] = defaultdict(list, {"": list(pieces[frequent])})
    for index, piece in enumerate(vocabulary):  # a name or a number may simply be copied
        lists[piece] += [piece, *pieces[table.targets[table.starts[index] : table.starts[index + 1]][:MAX_TARGETS]]]
    for line in parent.shortlist.read_text(encoding="utf-8").split("\n")[:-1] if parent else ():
        piece, _, inherited = line.partition("\t")
        lists[piece] += inherited.split(" ")
    write_text(
        folder.shortlist, "".join(f"{key}\t{' '.join(dict.fromkeys(targets))}\n" for key, targets in lists.items())
    )
