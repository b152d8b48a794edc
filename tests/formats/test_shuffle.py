import random
import resource
from collections import Counter

from support import mtkit, write

from mtkit.streams import Source
from mtkit.streams.shuffle import shuffle


def test_the_order_depends_on_the_seed_alone(tmp_path):
    rng = random.Random(1)
    lines = [f"s{n}{'é' * rng.randrange(2 ** rng.randrange(9))}\tt{n}\r.\n".encode() for n in range(3000)] + [b"\n"]
    corpus, out = write(tmp_path / "in", b"".join(lines)), tmp_path / "out"

    def shuffled(seed=1, memory=100, block_bytes=1 << 20):
        report = shuffle(Source(corpus, block_bytes=block_bytes), out, seed=seed, memory=memory, temp_dir=tmp_path)
        assert report.read == report.written == len(lines)
        return [line + b"\n" for line in out.read_bytes().split(b"\n")[:-1]]

    first = shuffled()
    assert sorted(first) == sorted(lines) and first != lines and first != shuffled(seed=2)
    assert first == shuffled(memory=0.05, block_bytes=3000)
    assert first == shuffled(memory=0.002, block_bytes=20_000)  # some buckets are dealt again
    assert set(tmp_path.iterdir()) == {corpus, out}


def test_every_order_is_as_likely(tmp_path):
    orders = Counter()
    for seed in range(720):
        shuffle(Source.of("abcd"), tmp_path / "out", seed=seed)
        orders[(tmp_path / "out").read_text()] += 1
    assert len(orders) == 24
    assert sum((count - 30) ** 2 / 30 for count in orders.values()) < 49.7  # chi-squared, 23 degrees, p = 0.001


def test_sides_stay_together_and_a_pipe_gives_the_same(tmp_path):
    write(tmp_path / "a", "\ufeff" + "".join(f"s{n}\r\n" for n in range(100)))
    write(tmp_path / "b", "\n".join(f"t{n}" for n in range(100)))
    mtkit("shuffle", "a", "b", "--seed", 5, "-o", "x", "-o", "y", cwd=tmp_path)
    pairs = zip(*((tmp_path / name).read_text().split() for name in "xy"), strict=True)
    piped = mtkit("shuffle", "--seed", 5, stdin="".join(f"s{n}\tt{n}\n" for n in range(100)))
    assert piped.lines == list(map("\t".join, pairs))


def test_nothing_in_gives_nothing_out():
    assert mtkit("shuffle").out == ""


def test_a_failure_leaves_no_file(tmp_path):
    options = "shuffle", "--memory", 1, "--temp-dir", tmp_path, "-o", tmp_path / "out"
    text = b"a fairly long line of text\n" * 150_000
    assert "line 150001: not UTF-8" in mtkit(*options, stdin=text + b"\xff\n", status=1).err
    small = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))}
    assert f"{tmp_path}: File too large" in mtkit(*options, stdin=text, status=1, **small).err
    assert not list(tmp_path.iterdir())
