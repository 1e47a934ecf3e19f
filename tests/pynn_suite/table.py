"""Format the cached results as the page results/pynn.md."""

from experiments.common import markdown
from tests.pynn_suite.cases import PYNN_VERSION
from tests.pynn_suite.runner import REFERENCE

INTRODUCTION = f"""# PyNN's scenarios and examples

Written by `make test-pynn`. It downloads the source distribution of PyNN {PYNN_VERSION} and runs
each system scenario, and each example that takes a simulator name, unmodified and in a separate
process. A scenario passes if its assertions hold. An example passes if it finishes without an
error; its output is not checked. `{REFERENCE}` is `pyNN.nest` without its compiled extensions.
Only the cases that it passes are run on the other backends. `test_issue512` expects current
times one step early from any module whose name contains "nest", so the scenarios see our
backends under a neutral name. `brian2` uses its NumPy code target."""


def list_passed_cases(results):
    """Return the names of the cases that pass in `results`."""
    return [case for case, result in results.items() if result["status"] == "passed"]


def format_page(results_by_backend):
    """Return the Markdown page for `{backend: {case: result}}`."""
    reference_results = results_by_backend[REFERENCE]
    cases = list_passed_cases(reference_results)
    totals, failures = [], []
    for backend, results in results_by_backend.items():
        outcomes = {case: results.get(case, {"status": "not run", "error": ""}) for case in cases}
        row = {"Backend": f"`{backend}`"}
        for kind in ("scenarios", "examples"):
            statuses = [v["status"] for case, v in outcomes.items() if case.startswith(kind)]
            row[kind.capitalize()] = f"{statuses.count('passed')} of {len(statuses)}"
        totals.append(row)
        failures += _build_failure_rows(backend, outcomes)
    sections = {
        "Passed": totals,
        "Not passed": failures,
        "Excluded because stock NEST does not pass": _build_failure_rows(
            REFERENCE, reference_results
        ),
    }
    tables = [f"## {title}\n\n{markdown(rows)}" for title, rows in sections.items() if rows]
    return "\n\n".join([INTRODUCTION, *tables]) + "\n"


def _build_failure_rows(backend, results):
    return [
        {
            "Backend": f"`{backend}`",
            "Case": f"`{case}`",
            "Status": result["status"],
            "Error": result["error"].replace("|", r"\|").replace("<", "&lt;"),
        }
        for case, result in results.items()
        if result["status"] != "passed"
    ]
