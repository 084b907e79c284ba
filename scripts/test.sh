#!/usr/bin/env bash
# Runs the tests, after installing the tools that they need. Arguments go to `cargo nextest run`.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/tools.sh
need_nextest
need_llvm_tools
cargo mutants --version >/dev/null 2>&1 || cargo install --locked --debug cargo-mutants@27.1.0
has chromium || debian_install chromium
has genhtml || debian_install lcov
has sccache || debian_install sccache
has python3 || debian_install python3
cargo nextest run --locked --no-fail-fast "$@"
