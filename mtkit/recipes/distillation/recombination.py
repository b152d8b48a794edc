"""More source text from a small corpus: the start of one sentence joined to the end of another, at a shared word.

A student sees most words of a small corpus only once or twice. The teacher's translations of these new sentences
show it the same words in other contexts.
"""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence


def recombined(sentences: Sequence[str], rounds: int, seed: int) -> Iterator[str]:
    """New, distinct sentences. In each round, each sentence gives at most one."""
    generator = random.Random(seed)
    split = [sentence.split() for sentence in sentences]
    occurrences: dict[str, list[tuple[int, int]]] = defaultdict(list)  # the sentence and the position
    for number, words in enumerate(split):
        for position in range(1, len(words) - 1):
            occurrences[words[position]].append((number, position))
    seen = {" ".join(words) for words in split}
    for _ in range(rounds):
        for words in split:
            shared = [position for position in range(1, len(words) - 1) if len(occurrences[words[position]]) > 1]
            if not shared:
                continue
            position = generator.choice(shared)
            other, other_position = generator.choice(occurrences[words[position]])
            if generator.random() < 0.5:
                new = " ".join(words[:position] + split[other][other_position:])
            else:
                new = " ".join(split[other][:other_position] + words[position:])
            if new not in seen:
                seen.add(new)
                yield new
