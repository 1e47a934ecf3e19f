# Needs a self-hosted runner, labelled `spinnaker`, whose ~/.spynnaker.cfg names the board.
#
# A pull request can add a workflow that targets that runner, and nothing in this file prevents it.
# Register the runner only if the repository is private, or if its Actions settings require
# approval for the workflow runs of all outside contributors. See docs/backends/spinnaker.md.
name: board

on: workflow_dispatch # never add pull_request or pull_request_target

permissions: {}

concurrency: board # one run at a time

jobs:
  test:
    # Only merged code reaches the runner.
    if: github.ref == format('refs/heads/{0}', github.event.repository.default_branch)
    runs-on: [self-hosted, spinnaker]
    environment: board # store the secrets here, and restrict it to the default branch
    permissions:
      contents: read
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@11bd71901bbe5b1630ceea73d27597364c9af683 # v4.2.2
        with:
          persist-credentials: false
      # A separate step, so that packages' build scripts run without the secrets.
      - run: make .venv/installed-dev
      - run: make test-board
        env:
          SPALLOC_USER: ${{ secrets.SPALLOC_USER }}
          SPALLOC_PASSWORD: ${{ secrets.SPALLOC_PASSWORD }}
