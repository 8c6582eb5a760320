"""Our interpreter and Jinja2, set up as Hugging Face does, behind the same interface."""

import copy
import functools
import json
import subprocess
import warnings
from datetime import datetime
from typing import Any

import jinja2
import jinja2.ext
import jinja2.sandbox
from harness import BUILD

NOW = 1_790_000_000
Case = tuple[str, dict[str, Any]]


class Generation(jinja2.ext.Extension):
    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> jinja2.nodes.Node:
        next(parser.stream)
        return jinja2.nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


def tojson(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def raise_exception(message: str) -> None:
    raise jinja2.TemplateError(message)


# Not the immutable sandbox, since append and pop are allowed. Jinja2's optimizer hides some errors in constants.
ENVIRONMENT = jinja2.sandbox.SandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, optimized=False, extensions=[jinja2.ext.loopcontrols, Generation]
)
ENVIRONMENT.filters.update(tojson=tojson, from_json=json.loads)
ENVIRONMENT.globals.update(raise_exception=raise_exception, strftime_now=datetime.fromtimestamp(NOW).strftime)
compiled = functools.cache(ENVIRONMENT.from_string)


def reference(template: str, variables: dict[str, Any]) -> dict[str, Any]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return {"text": compiled(template).render(copy.deepcopy(variables))}
    except Exception as error:  # noqa: BLE001 (templates fail with any of the errors of Python)
        return {"error": repr(error)}


def render_all(cases: list[Case]) -> list[dict[str, Any]]:
    program = BUILD / "render_templates"
    lines = "".join(json.dumps({"template": t, "variables": v, "now": NOW}) + "\n" for t, v in cases)
    output = subprocess.run([program], input=lines.encode(), stdout=subprocess.PIPE, check=True, timeout=300).stdout
    return [json.loads(line) for line in output.splitlines()]


def render(template: str, **variables: Any) -> dict[str, Any]:
    return render_all([(template, variables)])[0]


def differences(cases: list[Case]) -> list[tuple[str, dict[str, Any], dict[str, Any]]]:
    """The template, our result and Jinja2's, wherever the texts differ or only one of the two fails."""
    results = [(case[0], ours, reference(*case)) for case, ours in zip(cases, render_all(cases), strict=True)]
    return [result for result in results if result[1].get("text") != result[2].get("text")]
