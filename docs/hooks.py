"""MkDocs hooks: the repository's pages as one site, and the generated reference pages."""

import dataclasses
import html
import inspect
import json
import pkgutil
import re
from pathlib import Path

from mkdocs.structure.files import File, Files

from snnexp.backends.choice import Backend
from snnexp.datasets import Dataset
from snnexp.encoders import Encoder
from snnexp.networks import SpikingClassifier
from snnexp.plasticity import Rule

ROOT = Path(__file__).parents[1]
PAGE_PATTERNS = (
    *("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/site.css", "docs/*/*.ipynb"),
    *("docs/*/*.md", "docs/*/*.png", "docs/*/*.svg", "results/*.md", "results/*.svg"),
)
GROUPS = {cls.group: cls for cls in (SpikingClassifier, Dataset, Backend, Encoder, Rule)}
TOP_LEVEL_KEYS = {"backend", "encoder", "rule", "seed", "workers", "verbose"}

# The public names of each module; None stands for its `__all__`.
API = {
    "snnexp": ["load_run", "preset"],
    "snnexp.report.view": ["ReportView"],
    "snnexp.networks.class_scores": ["ClassScores"],
    "snnexp.networks.display": ["ClassifierDisplay"],
    "snnexp.networks": None,
    "snnexp.networks.system": ["Layer", "Result", "Score", "Signal"],
    "snnexp.networks.recordings": ["collect_recordings"],
    "snnexp.analysis.system_export": ["load_recordings"],
    "snnexp.analysis.distribution_distances": ["compare_populations"],
    "snnexp.networks.plastic": ["Plastic", "PlasticSystem", "RuleChoice"],
    "snnexp.networks.neurons": ["NeuronChoice", "weight_unit"],
    "snnexp.networks.wiring": ["connect"],
    "snnexp.networks.cache": ["caching"],
    "snnexp.networks.hidden_pattern": ["Chunk"],
    "snnexp.networks.nef": ["Circuit", "Dynamics", "Ensemble", "LinearDynamics"],
    "snnexp.datasets": None,
    "snnexp.encoders": None,
    "snnexp.decoders.trains": [
        "binary_states",
        "first_times",
        "likeliest_stimuli",
        "mean_phases",
        "synchrony",
    ],
    "snnexp.decoders.readout": ["filtered"],
    "snnexp.plasticity": None,
    "snnexp.environments": None,
    "snnexp.spikes": ["Spikes"],
    "snnexp.backends.choice": [cls.__name__ for cls in Backend.choices.values()],
    "snnexp.backends.numba": ["ConvolutionConnector", "LowRankConnector"],
    "snnexp.backends.numba.cells": ["CellType"],
}


def on_files(files, config):
    """Mirror the repository's layout, so that one relative link works on GitHub and in the site."""
    theme_files = [file for file in files if file.src_dir != config.docs_dir]
    paths = [path.relative_to(ROOT) for pattern in PAGE_PATTERNS for path in ROOT.glob(pattern)]
    arguments = str(ROOT), config.site_dir, config.use_directory_urls
    return Files(theme_files + [File(path.as_posix(), *arguments) for path in paths])


def on_config(config):
    pages = sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("results/*.md"))
    config.nav.append({"Results": pages})


def on_page_markdown(markdown, **_):
    markdown = re.sub(r"<!-- settings: (\w+) -->", lambda m: format_group(m[1]), markdown)
    return re.sub("<!-- api -->", lambda _: format_api(), markdown)


def format_group(group):
    sections = []
    for name, cls in sorted(GROUPS[group].choices.items()):
        summary = " ".join(inspect.getdoc(cls).split("\n\n")[0].split())
        sections.append(f"### {group}={name}\n\n`{cls.__name__}`: {summary}\n\n{format_table(cls)}")
    return "\n\n".join(sections)


def format_table(cls):
    descriptions, rows = cls.get_setting_descriptions(), []
    for field in dataclasses.fields(cls):
        # Diamond and Diehl have their own setting `rule`, which is not the top-level key.
        is_own_rule = field.name == "rule" and not hasattr(cls, "rule_needs")
        if cls.group != "network" or field.name not in TOP_LEVEL_KEYS or is_own_rule:
            text = html.escape(descriptions[field.name], quote=False).replace("|", r"\|")
            rows.append(f"| `{field.name}` | {format_default(field)} | {text} |")
    header = ["| Setting | Default | Description |", "|---|---|---|"]
    return "\n".join(header + rows) if rows else "No settings."


def format_default(field):
    has_factory = field.default_factory is not dataclasses.MISSING
    default = field.default_factory() if has_factory else field.default
    return "required" if default is dataclasses.MISSING else f"`{json.dumps(default, default=str)}`"


def format_api():
    """Return an mkdocstrings directive for the definition of each public class and function."""
    sections = []
    for module_name, names in API.items():
        module = pkgutil.resolve_name(module_name)
        sections.append(f"## {module_name}")
        for member in (getattr(module, name) for name in names or module.__all__):
            is_definition = inspect.isclass(member) or inspect.isfunction(member)
            if is_definition and member.__module__.startswith("snnexp."):
                sections.append(f"::: {member.__module__}.{member.__qualname__}")
    return "\n\n".join(sections)
