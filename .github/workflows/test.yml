name: Test
on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    container: rust:bookworm
    steps:
      - uses: actions/checkout@v4
      - run: rustup component add clippy rustfmt && apt-get update && apt-get install -y python3-venv
      - run: .ci/run

  # The tests that need neither a browser, nor LLVM's tools, nor to watch what a test reads.
  others:
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: scripts/example.sh
      - run: cargo nextest run --locked --no-fail-fast -E 'kind(bin) | test(/^(select|store|config)::/)'
