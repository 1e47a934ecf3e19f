"""best.txt: the command that runs a sweep's best setting on the test data, with all its repeats."""

import shlex
from typing import TYPE_CHECKING

from snnexp.tasks.sweeps.isolation import read_metrics
from snnexp.tasks.sweeps.sweep import Sweep
from snnexp.tasks.sweeps.sweep_directory import archive_sweep_outputs, write_sweep_outputs

if TYPE_CHECKING:
    from snnexp.analysis.sweep_scores import SweepScores  # slow to import

VALIDATE_KEY = "dataset.validate"


def write_best_command(sweep: Sweep, scores: "SweepScores") -> None:
    """Write and print best.txt, unless the sweep compares no settings."""
    if not scores.keys:
        return
    path, text = sweep.directory / "best.txt", _format_text(sweep, scores)
    if path.exists() and path.read_bytes() != text.encode(errors="replace"):
        archive_sweep_outputs(sweep.directory, [path.name])
    write_sweep_outputs(sweep.directory, {path.name: text})
    print(text, end="")


def _format_text(sweep: Sweep, scores: "SweepScores") -> str:
    """Return two lines: the best score with the result of the paired test, and the command."""
    best = scores.ranking.to_dict("records")[0]
    row = scores.rows[best["job"]]
    summary = " ".join(filter(None, ["Best", row["scored_on"], scores.score.text(best["mean"])]))
    if best["count"] > 1:
        summary += f" (mean of {best['count']} runs)"
    action = "To test these settings:"
    if "test" in scores.splits:
        action = "It was selected on test data, so it is biased upward. To repeat it:"
    job = next(job for job in sweep.jobs if job.directory == sweep.directory / row["job"])
    command = shlex.join(["snnexp", *_build_arguments(sweep, job.overrides, scores.repeat_keys)])
    return f"{summary}. {scores.format_verdict()} {action}\n{command}\n"


def _build_arguments(sweep: Sweep, job_overrides: list[str], repeat_keys: list[str]) -> list[str]:
    overrides = {
        o.key_or_group: str(o.input_line) for o in sweep.parser.parse_overrides(job_overrides)
    }
    overrides.pop(VALIDATE_KEY, None)
    origins = sweep.build_job([*overrides.values()], sweep.directory).origins
    repeats = (o for o in sweep.overrides if o.key_or_group in repeat_keys)
    overrides |= {o.key_or_group: str(o.input_line) for o in repeats}
    if not all(read_metrics(job.directory).get("reads_data", True) for job in sweep.jobs):
        # With no test set, only seeds that the sweep has not used give new input.
        used = {job.values.get("seed") or sweep.config.seed or 0 for job in sweep.jobs}
        seeds = range(max(used) + 1, max(used) + 1 + len(used))
        overrides.pop("seed", None)
        overrides["seed"] = f"seed={','.join(map(str, seeds))}"
    arguments = list(overrides.values())
    # YAML files would set these again.
    arguments += [f"{VALIDATE_KEY}=false"] if VALIDATE_KEY in origins else []
    if repeat_keys:
        is_search = sweep.config.hydra.runtime.choices["hydra/sweeper"] != "grid"
        return ["-m", *arguments, *["hydra/sweeper=grid"] * is_search]
    return arguments + ["hydra.mode=RUN"] * ("hydra.mode" in origins)
