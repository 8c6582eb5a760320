"""The ten workloads. Each is a client's script, the same for every server, that sends the server's own replies back.

The grafts neither reason nor call tools by themselves, so every length is forced.
"""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.client import BenchmarkError
from bench.text import ACTIONS, PEOPLE, PLACES, THINGS, sentence
from bench.workload_session import Message, Session

REASONING_TEMPLATE = Path(__file__).resolve().parent.parent / "tests" / "templates" / "tagged.jinja"

USER_SECONDS = 5  # to read a reply and type the next message; people take longer
TOOL_SECONDS = 2

# In tokens.
UNUSED_REPLY = 4  # a reply that is never sent back bears on no later request
REPLY = 24
EXPLANATION = 64  # the answer after reasoning
REASONING = 16
TOOL_RESULT = 80
PASTED = 80  # text in a user's message
CALL_MAX = 96

QUESTIONS = [
    "Who {action} the {things} {place}?",
    "How many {things} were {action} {place}?",
    "Tell me more about the {things} {place}.",
    "Is it true that somebody {action} {things} {place}?",
    "Please list everyone who {action} any {things}.",
    "And what became of the {things} {place}?",
]
SECTIONS = [
    *("Summary", "Background", "People", "Places", "Goods", "Quantities"),
    *("Repairs", "Sales", "Losses", "Risks", "Open questions", "Recommendations"),
]
FILES = ["notes.txt", "stock.csv", "orders.csv", "letters.md"]
READ_FILE = {
    "type": "function",
    "function": {
        "name": "read_file",
        "description": "Read a file of the project.",
        "parameters": {
            "type": "object",
            "properties": {"path": {"type": "string", "enum": FILES}},
            "required": ["path"],
        },
    },
}


def system(text: str) -> Message:
    return {"role": "system", "content": text}


def user(text: str) -> Message:
    return {"role": "user", "content": text}


def exactly(tokens: int) -> dict[str, Any]:
    return {"max_tokens": tokens, "ignore_eos": True}


@dataclass
class Script:
    session: Session
    rng: random.Random
    size: int  # tokens in the long prefix

    def prose(self, tokens: int) -> str:
        """Whole sentences, in paragraphs, of at least so many tokens."""
        text = ""
        while (missing := tokens - len(self.session.client.tokenize(text))) > 0:
            count = min(self.rng.randint(3, 8), missing // 12 + 1)  # a sentence has about a dozen tokens
            text += "".join(sentence(self.rng) for _ in range(count)).strip() + "\n"
        return text.strip()

    def question(self) -> str:
        choose = self.rng.choice
        return choose(QUESTIONS).format(action=choose(ACTIONS), things=choose(THINGS), place=choose(PLACES))

    def after_reasoning(self, tokens: int) -> dict[str, Any]:
        no_tags = {str(self.session.client.tokenize("<")[0]): -100}  # or the answer would imitate the tags before it
        return exactly(REASONING + tokens) | {"reasoning_budget_tokens": REASONING, "logit_bias": no_tags}

    def instructions(self) -> str:
        return f"You answer questions about these records.\n\n{self.prose(self.size)}"

    def turn(self, history: list[Message], text: str = "", **fields: Any) -> list[Message]:
        """The history after the user's next message and its reply."""
        messages = [*history, user(text or self.question())]
        return [*messages, self.session.ask(messages, **(fields or exactly(REPLY)))]

    def turns(self, history: list[Message], count: int, **fields: Any) -> list[Message]:
        for _ in range(count):
            history = self.turn(history, **fields)
            self.session.pause(USER_SECONDS)
        return history

    def last_turn(self, history: list[Message], text: str = "", **fields: Any) -> None:
        self.turn(history, text, **exactly(UNUSED_REPLY), **fields)


def repeat(script: Script) -> None:
    """The user has a reply generated again, three times."""
    history, question = [system(script.instructions())], script.question()
    for _ in range(4):
        script.last_turn(history, question)
        script.session.pause(USER_SECONDS)


def chat(script: Script) -> None:
    script.last_turn(script.turns([system(script.instructions())], 3))


def sections(script: Script) -> None:
    """A program asks for each section in turn, without a pause. The prompts part inside their one message."""
    document = script.prose(script.size)
    for title in SECTIONS:
        script.last_turn([], f'{document}\n\nWrite the section "{title}" of a report on the records above.')


def new_conversations(script: Script) -> None:
    instructions = script.instructions()
    for name in script.rng.sample(PEOPLE, 5):
        ending = f"The user is {name.lower()}. The time is {script.rng.randrange(24)}:{script.rng.randrange(60):02}."
        script.last_turn([system(f"{instructions}\n\n{ending}")])
        script.session.pause(USER_SECONDS)


def reasoning(script: Script) -> None:
    history = script.turns([system(script.instructions())], 2, **script.after_reasoning(EXPLANATION))
    if not all(message.get("reasoning_content") and message["content"] for message in history[2::2]):
        raise BenchmarkError(f"a reply lacks its reasoning or its answer: {history[2::2]}")
    script.last_turn(history)


def dictated_call(session: Session, history: list[Message], thought: str, path: str) -> Message:
    """llama-server lets any text precede a required call, and a graft never ends that text.

    So a grammar spells the reply out, in the very tokens that the next prompt will have: the best case for its cache.
    """
    call = f"<tool_call>\n<function=read_file>\n<parameter=path>\n{path}\n</parameter>\n</function>\n</tool_call>"
    tokens = session.client.tokenize(f"{thought}\n</think>\n\n{call}")
    grammar = "root ::= " + " ".join(f"<[{token}]>" for token in tokens)
    reply = session.ask(history, tools=[READ_FILE], max_tokens=CALL_MAX, tool_choice="none", grammar=grammar)
    function = {"name": "read_file", "arguments": json.dumps({"path": path})}
    calls = [{"id": f"call_{len(history)}", "type": "function", "function": function}]
    return reply | {"content": reply["content"].strip().removesuffix(call), "tool_calls": calls}


def call_tool(script: Script, history: list[Message]) -> list[Message]:
    thought, path = sentence(script.rng).strip(), script.rng.choice(FILES)
    if script.session.contender.family == "reprise":
        fields = {"tool_choice": "required", "parallel_tool_calls": False, "reasoning_budget_tokens": REASONING}
        reply = script.session.ask(history, tools=[READ_FILE], max_tokens=CALL_MAX, **fields)
    else:
        reply = dictated_call(script.session, history, thought, path)
    if len(reply.get("tool_calls", [])) != 1 or reply["content"].strip():
        raise BenchmarkError(f"expected one tool call and no text: {reply}")
    result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": script.prose(TOOL_RESULT)}
    script.session.pause(TOOL_SECONDS)
    return [*history, reply, result]


def tool_loops(script: Script) -> None:
    """Two user turns of two calls and an answer each, and a third turn. Each drops the loop's reasoning before it."""
    history = [system(script.instructions())]
    for _ in range(2):
        history = call_tool(script, call_tool(script, [*history, user(script.question())]))
        history.append(script.session.ask(history, tools=[READ_FILE], **script.after_reasoning(REPLY)))
        script.session.pause(USER_SECONDS)
    script.last_turn(history, tools=[READ_FILE])


def sub_agents(script: Script) -> None:
    """The parent's request comes first. The four share a system prompt of their own, which nothing has read yet."""
    script.last_turn([system("Split the task among four helpers.")])
    instructions = system(script.instructions())
    tasks = [user(f"Look into {name}. {script.question()}") for name in FILES]
    script.session.ask_together([{"messages": [instructions, task], **exactly(UNUSED_REPLY)} for task in tasks])


def alternating_chats(script: Script) -> None:
    """Two chats of one application, which asks for a title as soon as a chat has its first reply."""
    instructions = system(script.instructions())
    chats = []
    for _ in range(2):
        chats.append(script.turn([instructions], f"{script.prose(PASTED)}\n\n{script.question()}"))
        exchange = "\n".join(f"{message['role']}: {message['content']}" for message in chats[-1][1:])
        script.last_turn([system("Give this conversation a short title.")], exchange)
        script.session.pause(USER_SECONDS)
    for history in [script.turns(history, 1) for history in chats]:
        script.last_turn(history)
        script.session.pause(USER_SECONDS)


def edit(script: Script) -> None:
    """After four turns the user rewrites the second, and then goes on with the first version."""
    opening = script.turns([system(script.instructions())], 1)
    original = script.turns(opening, 3)
    script.last_turn(opening, f"No, wait. {script.question()}")
    script.session.pause(USER_SECONDS)
    script.last_turn(original)


def restart(script: Script) -> None:
    history = script.turns([system(script.instructions())], 1)
    script.session.restart()
    script.last_turn(history)


@dataclass(frozen=True)
class Workload:
    title: str
    play: Callable[[Script], None]
    flags: tuple[str, ...] = ()  # for every server


WITH_REASONING = ("--chat-template-file", str(REASONING_TEMPLATE))
WORKLOADS = {
    "repeat": Workload("Repeat", repeat),
    "chat": Workload("Append-only chat", chat),
    "sections": Workload("Twelve sections, one document", sections),
    "system": Workload("System prompt ends differently", new_conversations),
    "reasoning": Workload("Chat with dropped reasoning", reasoning, WITH_REASONING),
    "tools": Workload("Tool loops", tool_loops, WITH_REASONING),
    "agents": Workload("Four sub-agents at once", sub_agents),
    "alternating": Workload("Two chats, with titles", alternating_chats),
    "edit": Workload("Edit and return", edit),
    "restart": Workload("Restart", restart),
}
