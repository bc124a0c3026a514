name: bisector
description: Name the commit that broke each failing test, in the job's summary.
inputs:
  args:
    description: >-
      What follows `bisector run`, such as `--pytest tests`. Quotes work as in a shell, and nothing
      is expanded.
    required: true
  good:
    description: A revision that was green. By default this workflow's last green one on this branch.
  budget:
    description: When to stop searching. Keep it below the job's time limit.
    default: 2h
  token:
    description: Used only to look up the last green run, which needs `actions` read permission.
    default: ${{ github.token }}
outputs:
  result:
    description: The path of result.json. The write-ups lie beside it.
    value: ${{ steps.summary.outputs.result }}
runs:
  using: composite
  steps:
    - name: Install bisector
      shell: bash
      run: pipx install --force "$GITHUB_ACTION_PATH"
    # Pull requests can read a cache, so it holds only the runs, in which secrets are masked.
    - id: restore
      uses: actions/cache/restore@v6
      with:
        path: ${{ runner.temp }}/bisector/cache/bisector.sqlite*
        key: bisector-${{ github.job }}-${{ strategy.job-index }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: bisector-${{ github.job }}-${{ strategy.job-index }}-
    - name: Find the last green commit
      id: green
      if: inputs.good == ''
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
      run: |
        greens=$(gh run list --workflow "$GITHUB_WORKFLOW" --branch "${GITHUB_BASE_REF:-$GITHUB_REF_NAME}" \
          --status success --limit 20 --json headSha --jq '.[].headSha') || greens=
        for commit in $greens; do
          if [ "$commit" != "$(git rev-parse HEAD)" ] && git merge-base --is-ancestor "$commit" HEAD 2>/dev/null; then
            echo "commit=$commit" >> "$GITHUB_OUTPUT"
            break
          fi
        done
    - name: Bisect
      shell: bash
      env:
        ARGS: ${{ inputs.args }}
        BUDGET: ${{ inputs.budget }}
        GOOD: ${{ inputs.good || steps.green.outputs.commit }}
      run: |
        mkdir -p "$RUNNER_TEMP/bisector"
        rm -rf "$RUNNER_TEMP/bisector/out"
        python3 -I -c 'import os, shlex; [print(word, end="\0") for word in shlex.split(os.environ["ARGS"])]' \
          > "$RUNNER_TEMP/bisector/args"
        mapfile -d '' words < "$RUNNER_TEMP/bisector/args"
        # With no good end, bisector looks for one.
        bisector run ${GOOD:+--good "$GOOD"} --bad HEAD --budget "$BUDGET" \
          --cache "$RUNNER_TEMP/bisector/cache" --out "$RUNNER_TEMP/bisector/out" "${words[@]}"
    - name: Summarise
      id: summary
      if: always()
      shell: bash
      run: |
        for folder in "$RUNNER_TEMP"/bisector/out/*/; do
          [ -f "$folder/report.md" ] || continue
          head -c 1000000 "$folder/report.md" >> "$GITHUB_STEP_SUMMARY" # GitHub drops a larger one.
          echo "result=${folder}result.json" >> "$GITHUB_OUTPUT"
        done
    - if: always() && steps.restore.outputs.cache-primary-key != ''
      uses: actions/cache/save@v6
      with:
        path: ${{ runner.temp }}/bisector/cache/bisector.sqlite*
        key: ${{ steps.restore.outputs.cache-primary-key }}
