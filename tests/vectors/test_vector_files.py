import gzip
from pathlib import Path

import numpy as np
import pytest
from support import write

from mtkit.errors import DataError, UsageError
from mtkit.lexicon.vectors import Vectors, look_up

PLAIN = "le 1 2\nchat -0.5 3e-2\n10\xa0000 4 5\n"
FORMS = {
    "header": "3 2\n" + PLAIN,
    "none": PLAIN,
    "windows": "\ufeff" + ("3 2\n" + PLAIN).replace("\n", " \r\n"),
    "unended": PLAIN.rstrip(),
    "tabs": PLAIN.replace(" ", "\t") + "\n",
    "repeat": PLAIN + "chat 9 9\n",
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("suffix", [".vec", ".vec.gz"])
def test_files_as_people_save_them(tmp_path, form, suffix):
    data = FORMS[form].encode()
    path = write(tmp_path / f"v{suffix}", gzip.compress(data) if suffix.endswith("gz") else data)
    vectors = Vectors.load(path)
    assert vectors.words == ["le", "chat", "10\xa0000"]
    np.testing.assert_allclose(vectors.matrix, [[1, 2], [-0.5, 0.03], [4, 5]])
    assert Vectors.load(path, limit=2).words == ["le", "chat"]
    found = look_up(path, ["chat", "chien", "le", "chat"])
    np.testing.assert_allclose(found, [[-0.5, 0.03], [np.nan, np.nan], [1, 2], [-0.5, 0.03]])


def test_a_word_with_spaces_as_in_glove(tmp_path):
    assert Vectors.load(write(tmp_path / "v.txt", "a 1 2\n. . . 3 4\n")).words == ["a", ". . ."]


@pytest.mark.parametrize("suffix", [".vec", ".vec.gz", ".vec.xz", ".vec.zst"])
def test_saving_and_loading(tmp_path, suffix):
    random = np.random.default_rng(0)
    words = ["%s", "#", '"', "12", "a\u2028b", *(f"é{n}" for n in range(2100))]
    vectors = Vectors(words, random.normal(size=(len(words), 3)) * 10.0 ** random.integers(-8, 8, (len(words), 1)))
    vectors.save(tmp_path / f"v{suffix}")
    loaded = Vectors.load(tmp_path / f"v{suffix}")
    assert loaded.words == words
    np.testing.assert_allclose(loaded.matrix, vectors.matrix, rtol=1e-4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no word vectors"),
        ("This is plain text.\n", "line 1"),
        ("2 2\na 1 2\nb 1\n", "line 3"),
        ("2 2\na 1 2\nb 1 2 3\n", "line 3"),
        ("a 1 2\nb 1 nan\n", "line 2"),
        ("a 1 2\nb\n", "line 2"),
        ("3 2\na 1 2\n", "ends after 1 of its 3"),
    ],
)
def test_bad_files_name_their_line(tmp_path, content, message):
    path = write(tmp_path / "v.vec", content)
    for read in (Vectors.load, lambda path: look_up(path, ["b"])):
        with pytest.raises(DataError, match=message):
            read(path)


def test_what_cannot_be_read_or_written(tmp_path):
    with pytest.raises(UsageError, match="check the name"):
        Vectors.load(tmp_path / "nowhere.vec")
    for word in ("two words", ""):
        with pytest.raises(DataError, match="cannot hold"):
            Vectors([word], [[1.0]]).save(tmp_path / "v.vec")
    assert not list(tmp_path.iterdir())


def test_fasttext_files_agree_with_gensim(tmp_path):
    fasttext = pytest.importorskip("gensim.models.fasttext")
    from gensim.test.utils import datapath

    path = tmp_path / "model.bin"
    data = write(path, Path(datapath("crime-and-punishment.bin")).read_bytes()).read_bytes()
    peer = fasttext.load_facebook_vectors(str(path))  # the file was written by fastText itself
    words = [word for word in peer.index_to_key[:20] if word != "</s>"] + ["невиданное", "unseen"]
    np.testing.assert_allclose(look_up(path, words), peer[words], atol=1e-6)
    packed = Vectors.load(write(tmp_path / "model.bin.gz", gzip.compress(data)), limit=5)
    assert packed.words == peer.index_to_key[:5]
    with pytest.raises(DataError, match="cut off"):
        look_up(write(path, data[: len(data) // 3]), words)
