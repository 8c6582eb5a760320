"""Samples from random logits under schemas and grammars, and judges the result with independent code."""

import ast
import datetime
import gzip
import ipaddress
import itertools
import json
import random
import re
import subprocess
from decimal import Decimal

import jsonschema
import pytest
from harness import BUILD, SHARED

PYTHON, GEMMA = 1, 2
INTEGER, STRING, NULL = {"type": "integer"}, {"type": "string"}, {"type": "null"}


def start_probe(model):
    command = [BUILD / "grammar_probe", model]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(**request):
            print(json.dumps({"top_k": 40, **request}), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield ask
        process.stdin.close()
        assert process.wait() == 0


@pytest.fixture(scope="module")
def probe():
    yield from start_probe("llama")


@pytest.fixture(scope="module")
def wide_probe():
    yield from start_probe("smollm2-dense")


def record(required=None, **properties):
    return {"type": "object", "properties": properties, "required": list(properties) if required is None else required}


def validator(schema):
    return jsonschema.Draft202012Validator(schema, format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER)


def check_samples(answer, schema, parse=json.loads):
    assert "error" not in answer, (answer["error"], schema)
    assert answer["stuck"] == 0, schema
    for text in answer["samples"]:
        value = parse(text)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # raises on lone surrogates and infinity
        assert validator(schema).is_valid(value), (text, schema)


TREE = {"$defs": {"node": record(["v"], v=INTEGER, kids={"type": "array", "items": {"$ref": "#/$defs/node"}})}}
CAT, DOG = record(kind={"const": "cat"}, lives=INTEGER), record(kind={"const": "dog"}, name=STRING)

# Each schema comes with values that it must be able to write.
CASES = [
    ({}, [None, True, -1.5e-7, 'a\n"\\é🦙', [1, [{}]], {"a": {"b": []}}]),
    ({"type": ["string", "null", "boolean"], "maxLength": 3}, ["", "🦙🦙🦙", None, False]),
    ({"type": "string", "minLength": 5, "maxLength": 8}, ["12345", "1234567\n"]),
    ({"enum": ["a", 1, 2.5, None, [1, "x"], {"k": {}}, 'q"\\\n']}, ["a", 2.5, [1, "x"], {"k": {}}, 'q"\\\n']),
    ({"type": "string", "enum": ["ab", "abcd", 3], "maxLength": 3}, ["ab"]),
    (INTEGER, [0, -7, 2**63 - 1]),
    ({"type": "integer", "minimum": -15, "exclusiveMaximum": 230}, [-15, 0, 229]),
    ({"type": "integer", "exclusiveMinimum": 0.5, "maximum": 9007199254740991}, [1, 9007199254740991]),
    ({"type": "integer", "multipleOf": 15, "minimum": 10, "maximum": 999}, [15, 990]),
    ({"type": "integer", "multipleOf": 1000}, [0, -3000]),
    ({"type": "number", "multipleOf": 0.25, "minimum": -2, "maximum": 2}, [-1.75, 2, 0.5]),
    ({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}, [0.0001, 0.999]),
    ({"type": "number", "minimum": 0}, [0, 1e-7, 2.5e30, 3.25]),
    ({"type": "string", "pattern": "^wf_[a-z0-9-]{6,}$"}, ["wf_abc-12"]),
    ({"type": "string", "pattern": '^["\\\\\\n]{2}[^a]$'}, ['"\\\t', "\n\né"]),
    ({"type": "string", "pattern": "[0-9]x"}, ["1x", "..1x.."]),
    ({"type": "string", "pattern": "^(ab|c)+d$", "minLength": 4, "maxLength": 6}, ["abcd", "cccccd"]),
    ({"type": "string", "pattern": "^(?=.*[A-Z])(?!.*\\.\\.)[A-Za-z.]{3,9}$"}, ["a.B"]),
    ({"type": "array", "items": INTEGER, "minItems": 2, "maxItems": 4}, [[1, 2], [1, 2, 3, 4]]),
    ({"prefixItems": [STRING, NULL], "items": {"type": "boolean"}, "minItems": 1}, [["a"], ["a", None, True, False]]),
    ({"type": "array", "prefixItems": [INTEGER, NULL], "items": False}, [[], [1, None]]),
    (record(["b"], a=INTEGER, b=STRING, c=NULL), [{"b": ""}, {"a": 1, "b": "", "c": None}]),
    (record([], a=INTEGER, b=False, c=NULL), [{}, {"c": None}]),
    ({**record([], a=INTEGER), "additionalProperties": NULL}, [{"a": 1, "ab": None, "": None}]),
    ({**record([], a=NULL, b=NULL, c=NULL), "minProperties": 1, "maxProperties": 2}, [{"b": None, "c": None}]),
    ({"type": "object", "propertyNames": {"pattern": "^[a-c]+$"}, "maxProperties": 2}, [{"ab": 1, "c": []}]),
    ({"type": "object", "propertyNames": {"enum": ["x", "y"]}, "additionalProperties": NULL}, [{"y": None}]),
    ({"patternProperties": {"^n": INTEGER, "^s": STRING}, "additionalProperties": NULL}, [{"n1": 1, "x": None}]),
    ({**TREE, "$ref": "#/$defs/node"}, [{"v": 1, "kids": [{"v": 2, "kids": [{"v": 3}]}]}]),
    (record(next={"anyOf": [{"$ref": "#"}, NULL]}), [{"next": {"next": None}}]),
    ({"$defs": {"a/b c": NULL}, "$ref": "#/$defs/a~1b%20c"}, [None]),
    ({"allOf": [record(a={"minimum": 3}), record(a={"type": "integer", "maximum": 5}, b=NULL)]}, [{"a": 4, "b": None}]),
    ({"oneOf": [CAT, DOG, NULL]}, [{"kind": "cat", "lives": 9}, {"kind": "dog", "name": ""}, None]),
    ({"oneOf": [{"type": "string", "enum": ["all"]}, {"type": "string", "pattern": "^[1-9][0-9]*$"}]}, ["all", "12"]),
    ({"oneOf": [{"type": "integer", "maximum": 0}, {"type": "integer", "minimum": 1}]}, [0, 1]),
    ({**record([], a=NULL, b=NULL), "anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, [{"b": None}]),
]


@pytest.mark.parametrize(("schema", "values"), CASES)
def test_output_conforms_and_valid_values_can_be_written(probe, schema, values):
    styles = [{}, {"indent": 2}, {"separators": (",", ":")}]
    texts = [json.dumps(value, ensure_ascii=False, **style) for value in values for style in styles]
    answer = probe(schema=schema, texts=texts, samples=30)
    check_samples(answer, schema)
    assert answer["samples"]
    assert dict(zip(texts, answer["matches"], strict=True)) == dict.fromkeys(texts, True)
    answer = probe(schema=schema, spelling=PYTHON, texts=[repr(value) for value in values], samples=10, top_k=0)
    check_samples(answer, schema, ast.literal_eval)
    assert all(answer["matches"])


def test_a_real_vocabulary_conforms_and_samples_quickly(wide_probe):
    answers = [wide_probe(schema=schema, samples=1) for schema, _ in CASES]
    for answer, (schema, _) in zip(answers, CASES, strict=True):
        check_samples(answer, schema)
    # Ten times the real cost, to allow for sanitizers.
    assert sum(a["sampling_seconds"] for a in answers) / sum(a["tokens"] for a in answers) < 0.01


def random_schema(rng, depth):
    def some(**options):
        return {key: value for key, value in options.items() if rng.random() < 0.4}

    def inner():
        return random_schema(rng, depth - 1)

    kind = rng.randrange(8 if depth else 4)
    small, number = lambda: rng.randrange(4), lambda: rng.choice([-12, -0.5, 0, 1, 2.75, 100])
    if kind == 0:
        bounds = some(minimum=number(), maximum=number(), exclusiveMinimum=number(), multipleOf=rng.choice([2, 0.5]))
        return {"type": rng.choice(["integer", "number"]), "exclusiveMaximum": 1000, "minimum": -1000, **bounds}
    if kind == 1:
        return {**STRING, **some(minLength=small(), maxLength=small(), pattern=rng.choice(["^a*b?$", "b", "^[ab]+$"]))}
    if kind == 2:
        return {"enum": rng.sample(["a", "ab", "", 0, 1, 2.75, None, True, [], [1], {"a": 1}, {}], 3)}
    if kind == 3:
        return rng.choice([NULL, {"type": ["boolean", "integer"]}, True, {"maxLength": 1}, {"required": ["a"]}])
    if kind == 4:
        return {"type": "array", **some(items=inner(), prefixItems=[inner()], minItems=small(), maxItems=small())}
    if kind == 5:
        extras = some(additionalProperties=rng.choice([False, inner()]), maxProperties=small(), minProperties=small())
        return {**record(rng.sample("abc", rng.randrange(3)), **some(a=inner(), b=inner(), c=inner())), **extras}
    return {rng.choice(["anyOf", "oneOf", "allOf"]): [inner(), inner()]}


def test_random_schemas(probe):
    rng = random.Random(4)
    enforced = 0
    for _ in range(500):
        schema = random_schema(rng, 3)
        answer = probe(schema=schema, samples=4)
        if "error" in answer:
            assert re.search("no value can satisfy|cannot be enforced", answer["error"])
        else:
            check_samples(answer, schema)
            enforced += 1
    assert enforced > 300


def test_bounds_are_exact(probe):
    rng = random.Random(5)
    numbers = sorted(
        {Decimal(rng.randrange(-1200, 1200)) / rng.choice([1, 10, 100]) for _ in range(150)} | {Decimal(0)}
    )
    for _ in range(60):
        low, high = sorted(rng.sample(numbers, 2))
        kind = rng.choice(["integer", "number"])
        schema = {"type": [kind, "null"], "minimum": float(low), "exclusiveMaximum": float(high)}
        expected = [low <= n < high and (kind == "number" or n == int(n)) for n in numbers]
        assert probe(schema=schema, texts=[str(n) for n in numbers])["matches"] == expected, schema


def random_pattern(rng, depth):
    def term():
        if depth and rng.random() < 0.4:
            atom = f"({random_pattern(rng, depth - 1)})"
        else:
            atom = rng.choice(["a", "b", ".", "[ab]", "[^a]", "\\d", "\\D", "\\x61"])
        return atom + rng.choice(["", "", "*", "+", "?", "{2}", "{0,2}", "{2,}", "+?"])

    def branch():
        return rng.choice(["", "^"]) + "".join(term() for _ in range(rng.randrange(3))) + rng.choice(["", "$"])

    return "|".join(branch() for _ in range(rng.randint(1, 2)))


def test_patterns_match_what_python_matches(probe):
    rng = random.Random(6)
    words = ["".join(letters) for size in range(5) for letters in itertools.product("ab1", repeat=size)]
    for _ in range(200):
        schema = {"type": ["string", "null"], "pattern": random_pattern(rng, 1), "maxLength": rng.choice([3, 9])}
        expected = [bool(re.search(schema["pattern"], word)) and len(word) <= schema["maxLength"] for word in words]
        assert probe(schema=schema, texts=[json.dumps(word) for word in words])["matches"] == expected, schema


@pytest.mark.parametrize(
    ("name", "parse", "good", "bad"),
    [
        ("date", datetime.date.fromisoformat, "2000-02-29", "1900-02-29"),
        ("date-time", datetime.datetime.fromisoformat, "2024-12-31T23:59:59.5+01:00", "2024-04-31T00:00:00Z"),
        ("time", datetime.time.fromisoformat, "08:00:00Z", "24:00:00Z"),
        ("ipv4", ipaddress.IPv4Address, "192.0.2.255", "192.0.2.256"),
        ("ipv6", ipaddress.IPv6Address, "2001:db8::1", "1::2::3"),
        ("uuid", str, "123e4567-e89b-12d3-a456-426614174000", "123e4567"),
        ("email", str, "a.b+c@mail.example.org", "a..b@example.org"),
        ("hostname", str, "a-1.example.org", "-a.example.org"),
        ("uri", str, "https://example.org:8/a%20b?q=1#top", "no scheme"),
        ("uri-reference", str, "../a?b", "a b"),
        ("duration", str, "P1DT2H", "PT"),
        ("json-pointer", str, "/a~1b/0", "a"),
    ],
)
def test_formats(probe, name, parse, good, bad):
    schema = {"type": "string", "format": name}
    answer = probe(schema=schema, texts=[json.dumps(good), json.dumps(bad)], samples=20)
    assert answer["matches"] == [True, False]
    check_samples(answer, schema)
    for text in answer["samples"]:
        parse(json.loads(text))


def test_only_well_formed_json_is_allowed(probe):
    bad = ['"\t"', '"\\ud800"', '"\\udc00\\ud800"', '"\\x41"', "01", "1e999", "[1,]", "[" + " " * 99 + "]", " 1"]
    assert probe(schema={}, texts=['"\\ud83e\\udd99"', *bad])["matches"] == [True] + [False] * len(bad)


def nested(depth):
    return INTEGER if depth == 1 else record(a=nested(depth - 1))


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (False, "no type is allowed"),
        (record(a={"type": "integer", "minimum": 5, "maximum": 4}), "within the bounds, at #/properties/a"),
        (record(a={"type": "array", "minItems": 2, "maxItems": 1}), "above maxItems, at #/properties/a"),
        (record(a={"type": "array", "minItems": 1, "items": False}), "not allowed, at #/properties/a"),
        ({"type": "string", "pattern": "^abc$", "maxLength": 2}, "no string meets"),
        ({"type": "string", "enum": [1]}, "no value of enum"),
        ({"allOf": [STRING, INTEGER]}, "no type is allowed, at #/allOf/1"),
        ({**record(["x"]), "additionalProperties": False}, '"x" is required but not allowed'),
        (record(a={"$ref": "#"}), "must contain itself"),
        ({"$ref": "#"}, "circle"),
        (nested(65), "deeper than 64, at #/properties/a/properties/a"),
    ],
)
def test_impossible_schemas_are_refused_with_their_place(probe, schema, message):
    assert message in probe(schema=schema)["error"]


@pytest.mark.parametrize(
    ("schema", "message", "value"),
    [
        ({"type": "array", "uniqueItems": True}, "uniqueItems", [1, 2]),
        ({"type": "integer", "not": {"const": 1}}, "not cannot", 2),
        ({"if": STRING, "then": {"maxLength": 1}}, "then cannot", "a"),
        ({"oneOf": [INTEGER, {"type": "number"}]}, "use anyOf", 1.5),
        ({"oneOf": [{}, {"minimum": 5, "maximum": 1}]}, "use anyOf", 3),
        ({"type": "string", "pattern": "(a)\\1"}, "\\1 is not supported", "aa"),
        ({"type": "string", "pattern": "a.{40}$"}, "too complex", "a" * 41),
        ({"type": "string", "pattern": "((a{999}){999}){999}"}, "too complex", "a"),
        ({"$ref": "other.json"}, "other.json", 1),
        ({"type": "text"}, "type must be", "a"),
        ({"type": "string", "maxLength": -1}, "maxLength must be", "a"),
    ],
)
def test_what_cannot_be_enforced_is_refused_or_loosened(probe, schema, message, value):
    error = probe(schema=record(a=schema))["error"]
    assert message in error
    assert error.endswith("at #/properties/a")
    assert probe(schema=record(a=schema), lenient=True, texts=[json.dumps({"a": value}), "{}"])["matches"] == [
        True,
        False,
    ]


def test_size_follows_the_schema_and_not_its_counts(probe):
    for schema in [{"maxLength": 100000}, {"pattern": "^[a-z]{1,100000}$"}, {"pattern": "^a*$", "maxLength": 100000}]:
        answer = probe(schema=schema, texts=[json.dumps("a" * 100000), json.dumps("a" * 100001)])
        assert answer["matches"] == [True, False]
        assert answer["size"] < 1000
    assert probe(schema={"items": NULL, "minItems": 10**6, "maxItems": 10**9})["size"] < 1000
    assert probe(schema=record([], **{f"p{i}": STRING for i in range(2000)}))["size"] < 2000 * 200
    assert probe(schema=nested(64), texts=['{"a":' * 63 + "1" + "}" * 63])["matches"] == [True]
    doubling = {f"d{i}": record(a={"$ref": f"#/$defs/d{i + 1}"}, b={"$ref": f"#/$defs/d{i + 1}"}) for i in range(50)}
    assert probe(schema={"$defs": {**doubling, "d50": NULL}, "$ref": "#/$defs/d0"})["size"] < 20000


def test_multiplying_unions_are_refused_in_time(probe):
    schema = {"allOf": [{"anyOf": [{"minLength": i} for i in range(30)]} for _ in range(8)]}
    assert "too large or too complex" in probe(schema=schema)["error"]
    assert probe(schema=schema, lenient=True, texts=['"abc"'])["matches"] == [True]


def test_gemma_spelling(probe):
    schema = record(["b"], b=STRING, a={"items": {"enum": ["x", True]}}, c={"type": "object"})
    good = ['{a:[<|"|>x<|"|>,true],b:<|"|>"\n<|"|>}', '{b:<|"|><|"|>,c:{k:null}}']
    bad = ['{"b":<|"|><|"|>}', '{b:<|"|>a<|"|>b<|"|>}', '{b:"a"}']
    assert probe(schema=schema, spelling=GEMMA, texts=good + bad)["matches"] == [True, True, False, False, False]


def test_raw_strings_stop_before_their_delimiter(probe):
    words = ["".join(letters) for size in range(7) for letters in itertools.product("aé", repeat=size)]
    assert probe(without="aaéa", texts=words)["matches"] == ["aaéa" not in word for word in words]
    schema = {"anyOf": [{"enum": ["a", "aa", 1]}, {"pattern": "^é", "minLength": 2, "maxLength": 4}]}
    expected = ["aa" not in word and validator(schema).is_valid(word) for word in words]
    assert probe(schema=schema, raw_until="aa", texts=words)["matches"] == expected


def test_types_and_properties_see_through_links(probe):
    assert probe(schema={"anyOf": [{"enum": ["a", 1.5]}, {"$ref": "#/$defs/n"}], "$defs": {"n": NULL}})["types"] == 29
    schema = {"$defs": {"cat": CAT}, "allOf": [{"$ref": "#/$defs/cat"}, record([], lives={"minimum": 1})]}
    assert probe(schema=schema)["properties"] == {
        "properties": {"kind": {"const": "cat"}, "lives": {"allOf": [INTEGER, {"minimum": 1}]}},
        "required": ["kind", "lives"],
        "additionalProperties": False,
    }


@pytest.mark.parametrize(
    ("gbnf", "good", "bad"),
    [
        ('\ufeff# list\r\nroot ::= item ("," item)*\r\nitem ::=\r\n  [a-c]+ # end\r\n | "\\x41"', "ab,A", "ab,"),
        ('root ::= root "+" root | "1"', "+".join("1" * 60), "1++1"),
        ('root ::= ("a"* "a"*)* "b"', "a" * 500 + "b", "a" * 500),
        ('root ::= "(" root ")" | ""', "(" * 30000 + ")" * 30000, "(()"),
        ('root ::= x x x "!"\nx ::= "a"? |', "aa!", "aaaa!"),
        ('root ::= (("a"{2}){2,3} "b"){,2}', "aaaabaaaaaab", "aaaaab"),
        ('root ::= "a"{1000000000} | . "b" | "c" loop\nloop ::= "c" loop', "🦙b", "cc"),
    ],
    ids=lambda text: text[:20],
)
def test_gbnf(probe, gbnf, good, bad):
    assert probe(gbnf=gbnf, texts=[good, bad])["matches"] == [True, False]


def test_gbnf_classes_cover_exactly_their_code_points(probe):
    rng = random.Random(7)
    edges = [0x40, 0x80, 0xC0, 0x800, 0x1000, 0x1040, 0xD7FE, 0xE001, 0x10000, 0x11000, 0x40000, 0x40FC0, 0x10FFFE]
    points = sorted({edge + step for edge in edges for step in (-1, 0, 1)})
    for low, high in (sorted(rng.sample(points, 2)) for _ in range(100)):
        for sign in ("", "^"):
            answer = probe(gbnf=f"root ::= [{sign}\\U{low:08X}-\\U{high:08X}]", texts=[chr(c) for c in points])
            assert answer["matches"] == [(low <= c <= high) != bool(sign) for c in points]


@pytest.mark.parametrize(
    ("gbnf", "message"),
    [
        ("", "root is not defined"),
        ("root ::= other", "other is not defined"),
        ('root ::= "a"\nb ::= "c', "line 2"),
        ("root ::= root", "no finite text"),
        ('root ::= "a"{3,2}', "maximum is below"),
        ('root ::= "a"{99999999999}', "too large"),
        ("root ::= " + "(" * 100000, "nest deeper"),
        ('root ::= ("a"?){1000000000}', "too many ways"),
        ("root ::= <[99999999]>", "no such token"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_gbnf_is_refused(probe, gbnf, message):
    assert message in probe(gbnf=gbnf)["error"]


def tool_schemas(tools):
    for tool in tools or []:
        function = tool.get("function", tool)
        yield from tool_schemas(function.get("tools"))
        yield json.dumps(function.get("parameters") or function.get("input_schema") or {})


@pytest.mark.shared
def test_the_tools_of_real_agents_are_enforced_in_full(probe):
    schemas = set()
    for path in (SHARED / "traces").glob("*.jsonl.gz"):
        with gzip.open(path) as lines:
            schemas.update(schema for line in lines for schema in tool_schemas(json.loads(line)["body"].get("tools")))
    assert len(schemas) > 50
    seconds = 0
    for schema in map(json.loads, schemas):
        answer = probe(schema=schema, samples=3)
        check_samples(answer, schema)
        seconds += answer["seconds"]
    print(f"{len(schemas)} schemas in {1000 * seconds:.0f} ms")
    assert seconds < 2
