"""A template cannot take unbounded time, memory or stack, and ordinary large jobs stay linear."""

import pytest
from renderers import render


def repeated(times, start, step, end=""):
    return (
        f"{{% set ns = namespace(v={start}) %}}"
        f"{{% for i in range({times}) %}}{{% set ns.v = {step} %}}{{% endfor %}}{end}"
    )


RUNAWAYS = {
    "loops": ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "steps"),
    "shared lists": (repeated(99, "[]", "[ns.v, ns.v]", "{{ ns.v|tojson }}"), "steps"),
    "recursion": ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "nested too deeply"),
    "recursive loop": ("{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}", "nested too deeply"),
    "cycle": ("{% set a = [] %}{{ a.append(a) }}{{ a }}", "nested too deeply"),
    "deep value": (repeated(99999, "1", "{'a': ns.v}", "{{ ns.v|tojson }}"), "nested too deeply"),
    "changing a list under a filter": (
        "{% set l = [] %}{% for i in 'ab' if not l.append(1) %}{{ l.append(loop) }}{{ l|map(attribute='last') }}"
        + "{% endfor %}",
        "cannot look ahead",
    ),
    "filter chain": ("{{ 1" + "|abs" * 99999 + " }}", "nested too deeply"),
    "brackets": ("{{ " + "(" * 9999 + " }}", "more than 100 deep"),
    "signs": ("{{ " + "-" * 9999 + "1 }}", "more than 100 deep"),
    "choices": ("{{ " + "1 if 1 else " * 9999 + "1 }}", "more than 100 deep"),
    "tags": ("{% if 1 %}" * 9999, "more than 100 deep"),
    "names": ("".join(f"{{{{ v{i} }}}}" for i in range(5000)), "more than 4000 variables"),
    "source": ("x" * (2**20 + 1), "larger than 1 MiB"),
    "string": ("{{ 'ab' * 10 ** 12 }}", "256 MiB of text"),
    "width": ("{{ '%999999999999s' % 1 }}", "256 MiB of text"),
    "list": ("{{ [1, 2] * 10 ** 18 }}", "1024 MiB of memory"),
}


@pytest.mark.parametrize("name", RUNAWAYS)
def test_runaway_templates_are_stopped(name):
    source, cause = RUNAWAYS[name]
    assert cause in render(source)["error"]


# Copying the whole value on each turn would go far past the limits on steps and memory.
@pytest.mark.parametrize(
    ("start", "step", "length"),
    [
        ("''", "ns.v + 'abc' + 'de'", 5),
        ("''", "'abc' ~ ns.v", 3),
        ("''", "'(' + ns.v + ')'", 2),
        ("''", "(ns.v + 'a bc')|trim + 'd'", 5),
        ("[]", "ns.v + [i]", 1),
        ("[]", "[i] + ns.v", 1),
    ],
)
def test_accumulating_is_linear(start, step, length):
    assert render(repeated(100_000, start, step, "{{ ns.v|length }}"))["text"] == str(100_000 * length)


def test_looking_at_every_pair_of_messages_is_allowed():
    source = "{% for a in messages %}{% for b in messages if a == b %}.{% endfor %}{% endfor %}"
    assert render(source, messages=list(range(2200)))["text"] == "." * 2200


def test_macros_recurse_deeper_than_any_schema():
    source = "{% macro m(k) %}{% for i in [1] %}{% if k %}{{ '.' + m(k - 1) }}{% endif %}{% endfor %}{% endmacro %}"
    assert render(source + "{{ m(60) }}")["text"] == "." * 60
