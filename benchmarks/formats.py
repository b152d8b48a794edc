"""convert, shuffle and split: peak memory on large inputs, and shuffle's time beside GNU shuf."""

from harness import MTKIT, WORK, compare, europarl, made, main, measure, show


def convert():
    corpus, memory = europarl("tsv").name, WORK / "large.tmx"
    try:
        repeated = f"cat {corpus} {corpus} {corpus} {corpus}"
        wrote = measure(f"{repeated} | {MTKIT} convert -q --langs fr,en -o {memory.name}")
        size = memory.stat().st_size / 1e9
        read = measure(f"{MTKIT} convert -q {memory.name} --langs fr,en | cmp - <({repeated})")
    finally:
        memory.unlink(missing_ok=True)
    for what, timing in ((f"convert to a {size:.2f} GB TMX", wrote), ("convert it back, unchanged", read)):
        show(f"{what}, MB", timing.megabytes, at_most=500, note=f"[{timing.cpu:.1f} s of CPU]")


def shuffle():
    short = made("short-lines.txt", "seq 5000000")
    for what, corpus in (("Europarl", europarl("tsv")), ("5 million short lines", short)):
        compare(f"shuffle of {what}, times shuf", f"{MTKIT} shuffle -q {corpus.name}", f"shuf {corpus.name}")


def large():
    tenfold = f"for turn in $(seq 10); do cat {europarl('tsv').name}; done"
    shuffled = measure(f"{tenfold} | {MTKIT} shuffle -q")
    show("shuffle of ten times Europarl, MB", shuffled.megabytes, at_most=500, note=f"[{shuffled.cpu:.1f} s of CPU]")
    parted = measure(f"{tenfold} | {MTKIT} split -q --dev-size 2000 --test-size 2000 -o parts && rm -r parts")
    show("split of ten times Europarl, MB", parted.megabytes, note=f"[{parted.cpu:.1f} s of CPU]")


if __name__ == "__main__":
    main(convert, shuffle, large)
