name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make check

  test:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: make test test-compiled

  # Compiled wheels, so that users need no compiler.
  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
      - uses: pypa/cibuildwheel@v3.2.1
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl

  image:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    defaults:
      run:
        working-directory: deploy/compose
    steps:
      - uses: actions/checkout@v5
      - name: Build the image and start the stack
        run: |
          docker compose build
          docker compose up --detach
      - name: The demo's worse version is blocked
        run: |
          status=0
          docker compose exec -T pickwatch pickwatch gate --server 127.0.0.1:9464 --tag v3-lookalikes \
            --wait --timeout 5m || status=$?
          test "$status" = 2
      - name: Grafana has the dashboard
        run: curl --fail --retry 10 --retry-all-errors --output /dev/null http://127.0.0.1:3000/api/dashboards/uid/pickwatch
      - if: failure()
        run: docker compose logs

  action:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
      - name: Write a log with no wrong pick
        run: for _ in $(seq 1000); do echo '{"chosen":"a","pool_size":2,"target":"a"}'; done | tee before.jsonl > after.jsonl
      - id: gate
        uses: ./action
        with:
          before: before.jsonl
          after: after.jsonl
      - env:
          DECISION: ${{ steps.gate.outputs.decision }}
        run: test "$DECISION" = ALLOW
