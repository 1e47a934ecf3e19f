site_name: snnexp
site_description: Spiking-network experiments, written once in PyNN and run on any simulator
strict: true
use_directory_urls: false # the site also works when opened from disk
hooks: [docs/hooks.py] # makes all paths below relative to the repository root

theme:
  name: material
  font: false # no requests to other hosts
  features: [content.code.copy, navigation.footer, navigation.tabs]

extra_css: [docs/site.css]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Home:
      - README.md
      - CHANGELOG.md
      - CONTRIBUTING.md
  - Guide:
      - Tutorial: docs/guide/tutorial.md
      - docs/guide/running.md
      - docs/guide/scripts.md
      - docs/guide/python.md
      - docs/guide/notebooks.md
      - docs/guide/data.md
      - docs/guide/sounds-and-events.md
      - docs/guide/splits.md
      - docs/guide/report.md
      - docs/guide/controls.md
      - docs/guide/cost.md
      - docs/guide/saved-models.md
      - docs/guide/sweeps.md
      - docs/guide/population-statistics.md
      - docs/guide/comparing.md
      - docs/guide/extending.md
      - docs/guide/custom-rules.md
      - docs/guide/custom-networks.md
  - Networks:
      - Overview: docs/networks/index.md
      - Classifiers:
          - docs/networks/receptors.md
          - docs/networks/diamond.md
          - docs/networks/diehl.md
          - docs/networks/schmuker.md
          - docs/networks/scnn.md
          - docs/networks/scnn-import.md
          - docs/networks/histology.md
          - docs/networks/liquid.md
          - docs/networks/lsnn.md
          - docs/networks/nir.md
          - docs/networks/spike-times.md
      - Other networks:
          - docs/networks/masquelier.md
          - docs/networks/reward.md
          - docs/networks/synfire.md
          - docs/networks/brunel.md
          - docs/networks/microcircuit.md
          - docs/networks/nef.md
          - docs/networks/robots.md
      - docs/networks/rules.md
      - docs/networks/codes.md
      - docs/networks/neurons.md
  - Backends:
      - Overview: docs/backends/index.md
      - docs/backends/numba.md
      - docs/backends/cuda.md
      - docs/backends/nest.md
      - docs/backends/mpi.md
      - docs/backends/brian2.md
      - docs/backends/spinnaker.md
      - docs/backends/connectors.md
      - Cell types: docs/backends/cells.md
      - Synapses: docs/backends/synapses.md
  - Reference:
      - docs/reference/settings.md
      - docs/reference/api.md
      - docs/reference/outputs.md
      - docs/reference/model-file.md
      - docs/reference/limits.md
      - docs/reference/platforms.md
      - docs/reference/architecture.md
      - docs/reference/benchmarks.md
