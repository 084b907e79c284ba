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
      - run: target/debug/cargo-covrel covrel doctor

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
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: scripts/example.sh
      - run: target/debug/cargo-covrel covrel doctor
      - name: Edit a crate step by step, and see which tests are taken
        if: ${{ !cancelled() }}
        run: PATH="$PWD/target/debug:$PATH" python bench/systems.py
      - name: Run the tests that need neither a browser, nor LLVM's tools, nor the kernel's watcher
        if: ${{ !cancelled() }}
        run: cargo nextest run --locked --no-fail-fast -E 'kind(bin) | test(/^(select|store|config)::/)'
