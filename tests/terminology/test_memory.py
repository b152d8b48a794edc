"""Look-up in a translation memory, its cache, and the repair of fuzzy matches."""

import random

import pytest
from rapidfuzz.distance import Levenshtein
from support import write

from mtkit.filters.terminology import open_memory
from mtkit.terminology.repair import repaired

PAIRS = [
    ("Save the file.", "Enregistrer le fichier."),
    ("Save the file.", "Sauver le fichier."),
    ("Save the file.", "Enregistrer le fichier."),
    ("Save the file.", "Sauvegarder le fichier."),
    ("Close", "Clore"),
    ("Close", "Fermer"),
    ("Delete %s now", "Supprimer %s maintenant"),
    ("Delete %s now", "Supprimer maintenant"),
    ("Hello {name}, welcome", "Bonjour, bienvenue"),
    ("%s has %d items", "%d éléments dans %s"),
    ("Take 2.5 mg every 12 hours", "Toutes les 12 heures, prendre 2,5 mg"),
    ("Copy {a} to <b>{b}</b> now", "Vers <b>{b}</b>, copier {a}"),
    ("It opens on May 1", "Ouverture le 1er mai"),
    ("Wait for 3 days", "Attendre trois jours"),
    ("%b %e, %Y", "%e %b %Y"),
    ("Page 5 of 5", "Page 5 sur 5"),
    ("请先保存这个文件", "Enregistrez d'abord ce fichier"),
]


def memory_of(folder, pairs, name="memory.tsv"):
    text = "en\tfr\n" + "".join(f"{source}\t{target}\n" for source, target in pairs)
    return open_memory(write(folder / name, text), ("en", "fr"))


@pytest.mark.parametrize(
    ("text", "band", "target"),
    [
        (" Save\xa0the  file. ", "exact", "Enregistrer le fichier."),  # the most frequent
        ("Close", "exact", "Fermer"),  # the latest
        ("Delete %s now", "exact", "Supprimer %s maintenant"),
        ("%b %e, %Y", "exact", "%e %b %Y"),
        ("Delete {0} now", "adapted", "Supprimer {0} maintenant"),
        ("Take 0.75 mg every 8 hours", "adapted", "Toutes les 8 heures, prendre 0,75 mg"),
        ("Copy {b} to <i>{c}</i> now", "adapted", "Vers <i>{c}</i>, copier {b}"),
        ("Page 7 of 7", "adapted", "Page 7 sur 7"),
        # None of these can be used as it is.
        ("Hello {name}, welcome", "95-99", "Bonjour, bienvenue"),
        ("%s has %d items", "95-99", "%d éléments dans %s"),
        ("It opens on May 2", "95-99", "Ouverture le 1er mai"),
        ("Wait for 4 days", "95-99", "Attendre trois jours"),
        ("Page 2 of 7", "95-99", "Page 5 sur 5"),
        ("save the <b>file</b>", "95-99", "Enregistrer le fichier."),
        ("Save the new file.", "75-84", "Enregistrer le fichier."),
        ("请先保存那个文件", "85-94", "Enregistrez d'abord ce fichier"),
    ],
)
def test_matches(tmp_path, text, band, target):
    match = memory_of(tmp_path, PAIRS).find(text)
    assert (match.band, match.target) == (band, target)


def test_no_match(tmp_path):
    memory = memory_of(tmp_path, PAIRS)
    assert [memory.find(text) for text in ("Open the file.", "", "...", "12", "%s", "word " * 5000)] == [None] * 6


def test_the_index_finds_what_a_full_search_finds(tmp_path):
    draw = random.Random(1)
    vocabulary = ["".join(draw.choices("abcdefgh", k=5)) for _ in range(400)]
    weights = [1 / rank for rank in range(1, 401)]
    sources = [draw.choices(vocabulary, weights, k=draw.randint(4, 16)) for _ in range(2000)]
    memory = memory_of(tmp_path, [(" ".join(source), "x") for source in sources])
    found = []
    for source in sources[:100]:
        query = [draw.choice(vocabulary) if draw.random() < 0.2 else word for word in [*source, "extra"]]
        best = max(Levenshtein.normalized_similarity(query, other) for other in sources)
        match = memory.find(" ".join(query))
        assert (match.score if match else 0) == (best if best >= 0.75 else 0)
        found.append(match)
    assert 20 < found.count(None) < 80


def test_the_cache_is_private_follows_the_content_and_survives_damage(tmp_path):
    root = tmp_path / "cache/terminology"
    memory_of(tmp_path, PAIRS)
    (folder,) = root.iterdir()
    assert not any(path.stat().st_mode & 0o077 for path in (root, folder, *folder.iterdir()))
    built = (folder / "index.bin").stat().st_mtime_ns
    memory_of(tmp_path, PAIRS, "copy.tsv")
    assert list(root.iterdir()) == [folder] and (folder / "index.bin").stat().st_mtime_ns == built
    write(folder / "index.bin", b"short")
    assert memory_of(tmp_path, PAIRS).find("Close").target == "Fermer"
    assert memory_of(tmp_path, [*PAIRS, ("Close", "Clore")]).find("Close").target == "Clore"
    assert len(list(root.iterdir())) == 1 and not folder.exists()


def test_repair_keeps_the_approved_words_where_the_sources_agree():
    merged = repaired("red", "Modifie le canal rouge", "Changer le canal rouge", "blue", "Changer le canal bleu")
    assert merged == "Modifie le canal bleu"
    assert repaired("a", "Ne l’ouvrez pas %s", "N'ouvre pas %s", "b", "N'ouvre pas %d") == "Ne l’ouvrez pas %d"
    assert repaired("Open...", "Ouvrir…", "Ouvert…", "Open:", "Libre :") == "Ouvrir :"


def test_repair_keeps_nothing_of_the_old_meaning():
    merged = repaired("blur", "Rendre la ligne floue", "Brouiller la ligne", "burn", "Brûler la ligne")
    assert merged == "Brûler la ligne"
    assert repaired("Upload", "Envoyer", "Télécharger", "Download", "Télécharger") is None
