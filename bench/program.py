"""How a benchmark ends when something outside it fails."""

import argparse
import sys
from collections.abc import Callable

from bench.client import BenchmarkError


def run_program(main: Callable[[], None]) -> None:
    try:
        main()
    except (BenchmarkError, OSError, argparse.ArgumentTypeError) as error:
        sys.exit(f"bench: {error}")
