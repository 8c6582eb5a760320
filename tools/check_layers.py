"""Checks that each folder of the source includes only folders below it, and that only engine/ includes llama.cpp.

usage: check_layers.py SOURCE_FOLDER
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

TOP_TO_BOTTOM = [
    "cli",
    "api",
    "http",
    "explain",
    "scheduler",
    "chat",
    "store",
    "cache",
    "engine",
    "kernels",
    "jinja",
    "base",
]
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')
ENGINE_HEADER = re.compile(r"(llama|ggml|gguf|mtmd)(-[\w-]+)?\.h")


def objection(folder: str, header: PurePosixPath) -> str | None:
    if ".." in header.parts:
        return "name it from the source folder"
    if ENGINE_HEADER.fullmatch(header.name) and folder != "engine":
        return "only engine/ may include llama.cpp"
    if header.parts[0] in TOP_TO_BOTTOM[: TOP_TO_BOTTOM.index(folder)]:
        return f"{header.parts[0]}/ is above {folder}/"
    return None


def violations(source: Path) -> Iterator[str]:
    for path in sorted(source.glob("*/**/*.*")):
        folder = path.relative_to(source).parts[0]
        if folder not in TOP_TO_BOTTOM:
            yield f"{path}: {folder}/ has no place in TOP_TO_BOTTOM"
            continue
        for number, line in enumerate(path.read_text(errors="replace").splitlines(), 1):
            if (include := INCLUDE.match(line)) and (reason := objection(folder, PurePosixPath(include[2]))):
                yield f"{path}:{number}: includes {include[2]}: {reason}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]))) or None)
