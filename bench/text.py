"""Seeded prose for prompts. Speed does not depend on what it says."""

import random

from bench.client import Client

PEOPLE = ["The baker", "A pilot", "Our neighbour", "The old clerk", "Her brother", "A young doctor", "The ferryman"]
ACTIONS = ["counted", "repaired", "painted", "carried", "sold", "inspected", "borrowed", "lost", "described"]
THINGS = ["lamps", "wooden boxes", "maps", "bicycles", "letters", "copper pots", "clocks", "winter coats"]
PLACES = ["at the harbour", "behind the mill", "on the night train", "in the square", "near the school"]


def sentence(rng: random.Random) -> str:
    count = rng.randrange(2, 100)
    return f"{rng.choice(PEOPLE)} {rng.choice(ACTIONS)} {count} {rng.choice(THINGS)} {rng.choice(PLACES)}. "


def prompt_tokens(client: Client, length: int, seed: int) -> list[int]:
    """Exactly `length` tokens. Prompts of different seeds part within their first few tokens."""
    rng = random.Random(seed)
    # Each sentence has at least seven words, so at least seven tokens.
    text = f"{seed}. " + "".join(sentence(rng) for _ in range(length // 7 + 1))
    return client.tokenize(text)[:length]
