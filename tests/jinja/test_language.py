"""Each feature of the language, and random programs, render as in Jinja2."""

import random
from pathlib import Path

import pytest
from renderers import differences, reference, render

VARIABLES = {
    "n": 5,
    "s": "Grüße 🙂 x",
    "l": [3, 1, 2],
    "d": {"b": 2.0, "a": [None, True]},
    "rows": [{"k": "b", "v": 1}, {"k": "a", "v": 0}, {"k": "B", "v": 2}],
}
LINES = Path(__file__).with_name("snippets.txt").read_text().splitlines()
SNIPPETS = [line.replace("↵", "\n") for line in LINES if not line.startswith("#")]


def test_snippets():
    cases = [(snippet.removeprefix("!"), VARIABLES) for snippet in SNIPPETS]
    assert [s for s, case in zip(SNIPPETS, cases, strict=True) if ("error" in reference(*case)) != (s[0] == "!")] == []
    assert differences(cases) == []


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_line_endings_and_a_byte_order_mark_change_nothing(newline):
    source = "\ufeff  {% if 1 %}\n{{ 'a\nb' }}\n  {% endif %}\nc\n"
    assert render(source.replace("\n", newline))["text"] == "a\nb\nc"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\n\n{{ a.b }}", "line 3: 'a' is undefined"),
        (
            "{% macro m() %}\n{{ 1 + 'a' }}{% endmacro %}\n{{ m() }}",
            "line 2: cannot apply + to an integer and a string",
        ),
        ("\n{{ raise_exception('bad\nrole') }}", "line 2: bad role"),
        ("{% if 1 %}\n{% endfor %}", "line 2: expected 'endif', not 'endfor'"),
        ("{#\n#}{{ 1|shout }}", "line 2: there is no filter named 'shout'"),
        ("{{ 2 ** 63 }}", "line 1: the result does not fit an integer of 64 bits"),
    ],
)
def test_errors_give_the_line_and_the_cause(source, message):
    assert render(source)["error"] == message


STRINGS = ["s", "''", "'a'", "' a B\\n'", "'aXaéa'", "'12'", "'<\\''"]
INTEGERS = ["0", "1", "2", "(-1)", "(-3)", "n"]
ATOMS = [*STRINGS, *INTEGERS, "2.5", "(-0.1)", "true", "none", "nothing", "l", "d", "rows", "[]", "(1, 'a')"]
OPERATORS = ["+", "-", "*", "/", "//", "%", "~", "==", "!=", "<", ">=", "in", "not in", "and", "or"]
FILTERS = """length string trim tojson list first last int float abs round upper title sort sum min max safe e dictsort
    join(@) default(@) default(@,true) reverse|list unique|list select|list items|list indent(#) round(#) batch(2)|list
    replace($,$) map('string')|list reject('eq',@)|list tojson(indent=#) center(#)"""
TESTS = "defined none string number integer mapping iterable sequence boolean true odd callable lower eq(@)"
METHODS = """split() split($) split($,#) rsplit($,#) rsplit(none,#) strip($) rstrip() find($,#) rfind($,#,#) count($,#)
    startswith($,#) endswith($,#,#) replace($,$,#) partition($) removesuffix($) isalpha() rjust(#) splitlines()"""
SHAPES = [
    [f"(@ {operator} @)" for operator in OPERATORS],
    [f"(@|{name})" for name in FILTERS.split()],
    [f"(@ is {name})" for name in TESTS.split()],
    [f"$.{name}" for name in METHODS.split()],
    ["[@, @]", "{$: @}", "@[#]", "(@|list)[#:#]", "s[#:#:#]", "l[#::#]", "(@ if @ else @)", "(not @)", "(-@)"],
]


def expression(rng, depth):
    if depth == 0:
        return rng.choice(ATOMS)
    fill = {
        "@": lambda: expression(rng, rng.randrange(depth)),
        "#": lambda: rng.choice(INTEGERS),
        "$": lambda: rng.choice(STRINGS),
    }
    return "".join(fill[c]() if c in fill else c for c in rng.choice(rng.choice(SHAPES)))


def test_random_expressions():
    rng = random.Random(1)
    assert differences([("{{ [" + expression(rng, 3) + "] }}", VARIABLES) for _ in range(3000)]) == []


LEAVES = """{{ ? }}|{{ ns.t }}{{ ns.l }}|{% set ? = ? ~ 'x' %}|{% set ? = 7 %}|{% set ns.t = ns.t ~ ? %}
    |{% set ns.t = ? ~ ns.t[1:] %}|{% set ns.l = ns.l + [? ~ 1] %}|{% set ns.l = [? ~ 2] + ns.l[:2] %}
    |{{ ns.l.append(? ~ 3) }}|{{ ns.l.pop() if ns.l }}|{% set ns.k = ns.l %}|{{ ns.k }}|\n  | a |{#- c +#}|{{- ? -}}"""
BLOCKS = [
    "{% if ? %}@{% else %}@{% endif %}",
    "{%- if not ? -%}@{%+ endif +%}",
    "{% for ? in 'pq' %}@{% endfor %}",
    "{% for ? in l if ? != 1 %}@{{ loop.last }}{% else %}@{% endfor %}",
    "{% with ? = ? %}@{% endwith %}",
    "{% set ? %}@{% endset %}",
    "{% macro m(?) %}@{% endmacro %}@{{ m(?) if m is defined }}",
]


def program(rng, depth):
    parts = [rng.choice(BLOCKS if depth and rng.random() < 0.4 else LEAVES.split("|")) for _ in range(3)]
    fill = {"@": lambda: program(rng, depth - 1), "?": lambda: rng.choice("abn")}
    return "".join(fill[c]() if c in fill else c for c in "".join(parts))


def test_random_statements():
    rng = random.Random(2)
    start = "{% set ns = namespace(t='', l=[]) %}"
    assert differences([(start + program(rng, 2), VARIABLES) for _ in range(200)]) == []
