name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  lint:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: astral-sh/setup-uv@v8.1.0
      - uses: actions/setup-node@v6
        with:
          node-version: 26
      - run: make lint

  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - uses: astral-sh/setup-uv@v8.1.0
      - name: Install fonts for the browser tests
        if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --yes fonts-noto-core
      # PYTHONUTF8 stays unset, so that Windows uses its ANSI code page as it does for users.
      - run: uv run --frozen pytest --numprocesses auto --maxprocesses 4 --dist loadfile -rs

  install:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, command: sh install.sh }
          - { os: windows-latest, command: .\install.cmd }
          - { os: macos-latest, command: sh install.sh }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      # The runner has no uv, so this covers its installation too.
      - run: ${{ matrix.command }}
      - name: Run the demo outside the checkout
        shell: bash
        working-directory: ${{ runner.temp }}
        run: ~/.local/bin/fewhours demo
