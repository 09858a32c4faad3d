# Each runner measures its own devices, and all add their records to the branch `nightly-results`.
# Name yours in the repository variable PORTAMARK_RUNNERS, as in
#   [{"runner": "a100", "extra": "cuda13"}, {"runner": "epyc", "extra": "local"}]
name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: write

concurrency: nightly

jobs:
  measure:
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(vars.PORTAMARK_RUNNERS || '[{"runner":"ubuntu-latest","extra":"local"}]') }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      MACHINE: ${{ matrix.runner }}
      EXTRA: ${{ matrix.extra }}
      BRANCH: nightly-results
      GIT_AUTHOR_NAME: Portamark nightly
      GIT_AUTHOR_EMAIL: nightly@portamark.invalid
      GIT_COMMITTER_NAME: Portamark nightly
      GIT_COMMITTER_EMAIL: nightly@portamark.invalid
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # the history orders its points by the commits

      - name: Fetch the stored results
        id: fetch
        run: |
          git worktree prune
          if ! start=$(git rev-parse --quiet --verify "origin/$BRANCH"); then
            start=$(git commit-tree -m "Start the results" "$(git hash-object -w -t tree /dev/null)")
          fi
          git worktree add --detach "$RUNNER_TEMP/results" "$start"

      - name: Measure
        run: |
          python3 -m venv .uv && .uv/bin/pip install -q uv
          .uv/bin/uv run --frozen --no-default-groups --extra "$EXTRA" portamark nightly \
            --budget 75m --machine "$MACHINE" --results "$RUNNER_TEMP/results"

      - name: Store the results
        if: always() && steps.fetch.outcome == 'success'
        run: |
          cd "$RUNNER_TEMP/results"
          git add --all
          git commit --quiet --allow-empty -m "Add a night of $MACHINE"
          for _ in 1 2 3 4 5; do
            git push --quiet origin "HEAD:refs/heads/$BRANCH" && exit
            git pull --quiet --no-rebase --no-edit --allow-unrelated-histories origin "$BRANCH"
          done
          exit 1

      - name: Show the verdict
        if: always() && hashFiles('reports/verdict.md') != ''
        run: cat reports/verdict.md >> "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: reports-${{ matrix.runner }}
          path: reports
