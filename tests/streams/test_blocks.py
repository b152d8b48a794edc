import random

import numpy as np

from mtkit.streams import Block
from mtkit.text.word_table import Spellings, WordTable


def test_views_agree_with_plain_splitting():
    chance = random.Random(1)
    for _ in range(300):
        columns = chance.randint(1, 3)
        lines = ["".join(chance.choices("ab\té\0", k=chance.randrange(7))) for _ in range(chance.randint(1, 9))]
        block = Block("".join(f"{line}\n" for line in lines).encode(), columns)
        rows = [[line] if columns == 1 else line.split("\t") for line in lines]
        assert block.widths.tolist() == list(map(len, rows))
        for side in range(block.sides):
            assert block.texts(side) == [[*row, ""][side] for row in rows]
        upper = block.with_sides([[cell.upper() for cell in block.cells(side)] for side in range(block.sides)])
        assert upper.split(b"\n")[:-1] == [
            b"\t".join(cell.encode().upper() if index < 2 else cell.encode() for index, cell in enumerate(row))
            for row in rows
        ]
        keep = np.array([chance.random() < 0.5 for _ in lines])
        assert block.select(keep).decode() == "".join(f"{line}\n" for line, k in zip(lines, keep, strict=True) if k)


def test_validity_is_pythons():
    chance = random.Random(2)
    for _ in range(500):
        lines = [bytes(chance.choices(b"a\xc3\xa9\xe4\xb8\xad\xed\xa0", k=chance.randrange(4))) for _ in range(2)]
        expected = [index for index, line in enumerate(lines) if "\ufffd" in line.decode(errors="replace")]
        assert Block(b"\n".join([*lines, b""])).invalid == expected


def test_the_word_table_spells_words_back_through_growth_and_restarts():
    chance = random.Random(3)
    table, spellings = WordTable(capacity=60_000), Spellings()
    for _ in range(8):
        lines = [bytes(chance.choices(b"aaab\0cd  \r", k=chance.randrange(90))) for _ in range(4000)]
        lines += [b"x" * size + end for size in range(30) for end in (b"", b"\0", b"y")]
        block = Block(b"\n".join([*lines, b""]))
        words = table.look_up(block.array, *block.spans(0), spellings.store)
        assert spellings.join(words.ids, words.bounds) == [b" ".join(line.split()) for line in lines]
        assert len(set(table.types())) == table.size < 100_000
