# Runs in a checkout of bisector. A saved cache cannot be changed, so each has a new key.
name: Sweep
on:
  schedule: [{cron: "17 1 * * *"}]
  workflow_dispatch:
concurrency: sweep
permissions: {contents: read}
jobs:
  sweep:
    runs-on: ubuntu-24.04
    timeout-minutes: 350
    env: {BISECTOR_CACHE: cache, BISECTOR_OUT: site}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: sudo apt-get update && sudo apt-get install --yes ccache && pipx install .
      - uses: actions/cache/restore@v4
        with: {path: cache, key: "bisector-${{ github.run_id }}-${{ github.run_attempt }}", restore-keys: bisector-}
      - run: bisector sweep --recipes recipes --budget 5h || test $? = 1
        env: {BISECTOR_WEBHOOK: "${{ secrets.BISECTOR_WEBHOOK }}"}
      - if: always()
        run: bisector cache prune --max-size 5G
      - if: always()
        uses: actions/cache/save@v4
        with: {path: cache, key: "bisector-${{ github.run_id }}-${{ github.run_attempt }}"}
      - if: always()
        uses: actions/upload-artifact@v4
        with: {name: write-ups, path: site}
