"""What prompts are made of, in ids that the server's own tokenizer gave."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

SENTENCES = Path(__file__).with_name("passage.txt").read_text().splitlines()


@dataclass(frozen=True)
class Material:
    """Only random() is used, since it alone is the same on every Python, and baselines are kept for long."""

    sentences: Sequence[Sequence[int]]

    def text(self, length: int, seed: int = 0) -> list[int]:
        """The passage from some sentence on, and then its sentences in ever new orders."""
        generator, first = random.Random(seed), seed % len(self.sentences)
        order = [*self.sentences[first:], *self.sentences[:first]]
        ids: list[int] = []
        while len(ids) < length:
            ids += [token for sentence in order for token in sentence]
            order.sort(key=lambda _: generator.random())
        return ids[:length]

    def runs(self, count: int, length: int, seed: int) -> list[list[int]]:
        """Random ids, which only their first appearance in a prompt can foretell."""
        seen = [token for sentence in self.sentences for token in sentence]
        # Control tokens stand at either end of a vocabulary, and so outside this range.
        lowest, span, generator = min(seen), max(seen) - min(seen), random.Random(seed)
        return [[lowest + int(generator.random() * span) for _ in range(length)] for _ in range(count)]
