"""Asks the tiny models for their whole distribution, so that a warm answer can be compared with a cold one."""

from dataclasses import dataclass, replace

VOCABULARY = 320
FIRST_PLAIN_TOKEN = 20  # tests use lower ids where they need a token that random text never has

# The tiny models' logits have an RMS of 1. Another batch split moves them by under 0.01, and one wrong old token by
# 0.1 or more.
ROUNDING = 0.03


@dataclass
class Reading:
    prompt_tokens: int
    cached: int
    tokens: list
    logprobs: list  # for each generated token, the distribution that it was drawn from

    def last(self):
        return replace(self, logprobs=self.logprobs[-1:])


def random_tokens(rng, count):
    return [rng.randrange(FIRST_PLAIN_TOKEN, VOCABULARY) for _ in range(count)]


def reading(timings, steps):
    return Reading(
        prompt_tokens=timings["cache_n"] + timings["prompt_n"],
        cached=timings["cache_n"],
        tokens=[step["id"] for step in steps],
        logprobs=[{top["id"]: top["logprob"] for top in step["top_logprobs"]} for step in steps],
    )


def complete(server, prompt, n_predict=1, **fields):
    reply = server.post(
        "/completion", prompt=prompt, n_predict=n_predict, n_probs=VOCABULARY, temperature=0, ignore_eos=True, **fields
    )
    return reading(reply["timings"], reply["completion_probabilities"])


def chat(server, messages, max_tokens=1, **fields):
    reply = server.post(
        "/v1/chat/completions",
        messages=messages,
        max_tokens=max_tokens,
        logprobs=True,
        top_logprobs=VOCABULARY,
        temperature=0,
        ignore_eos=True,
        **fields,
    )
    return reading(reply["timings"], reply["choices"][0]["logprobs"]["content"])


def distance(a, b):
    """The largest difference between the distributions of the first generated token."""
    assert len(a.logprobs[0]) == len(b.logprobs[0]) == VOCABULARY
    return max(abs(logprob - b.logprobs[0][token]) for token, logprob in a.logprobs[0].items())
