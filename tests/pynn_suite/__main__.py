"""Run PyNN's scenarios and examples, and write results/pynn.md.

The selected cases run again on the selected backends; all other results come from the cache.
Stock NEST runs only the cases that it has not cached, unless it is selected. Each case's output is
in CACHE_DIRECTORY/logs. The exit status is 1 if a selected case that passes in the cache now fails.
"""

import argparse
import sys
from pathlib import Path

from tests.pynn_suite.cases import download_source, list_cases
from tests.pynn_suite.runner import BACKENDS, REFERENCE, read_results, run_backend
from tests.pynn_suite.table import format_page, list_passed_cases

ROOT = Path(__file__).parents[2]


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.pynn_suite", description=__doc__)
    parser.add_argument("--backend", nargs="+", choices=BACKENDS, default=BACKENDS[1:])
    parser.add_argument("-k", nargs="+", default=[""], help="substrings of the case names to run")
    parser.add_argument("--failed", action="store_true", help="skip cases that pass in the cache")
    parser.add_argument("--timeout", type=float, default=600, help="seconds per case")
    parser.add_argument("--cache-directory", type=Path, default=ROOT / ".pynn_cache")
    parser.add_argument("--output", type=Path, default=ROOT / "results" / "pynn.md")
    return parser.parse_args()


def main():
    options = parse_arguments()
    cache_directory = options.cache_directory.resolve()
    cache_directory.mkdir(parents=True, exist_ok=True)
    source_directory = download_source(cache_directory)
    selected = [case for case in list_cases(source_directory) if any(k in case for k in options.k)]
    if not selected:
        sys.exit(f"No case name contains any of {options.k}.")

    cached = {} if REFERENCE in options.backend else read_results(cache_directory, REFERENCE)
    if uncached := [case for case in selected if case not in cached]:
        run_backend(REFERENCE, uncached, source_directory, options.timeout)
    reference_passes = list_passed_cases(read_results(cache_directory, REFERENCE))

    regressions = []
    for backend in (name for name in options.backend if name != REFERENCE):
        passed_before = set(list_passed_cases(read_results(cache_directory, backend)))
        skipped = passed_before if options.failed else ()
        cases = [case for case in selected if case in reference_passes and case not in skipped]
        run_backend(backend, cases, source_directory, options.timeout)
        passed_now = list_passed_cases(read_results(cache_directory, backend))
        regressions += [f"{backend} {case}" for case in sorted(passed_before - set(passed_now))]

    results = {name: found for name in BACKENDS if (found := read_results(cache_directory, name))}
    options.output.write_text(format_page(results))
    print(f"Wrote {options.output}")
    if regressions:
        sys.exit("\n".join(["These cases passed in the previous run:", *regressions]))


if __name__ == "__main__":
    main()
