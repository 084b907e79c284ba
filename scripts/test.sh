#!/usr/bin/env bash
# Runs the tests, after installing the tools that they need. Arguments go to `cargo nextest run`.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/tools.sh
need_nextest
need_llvm_tools
cargo nextest run --locked --no-fail-fast "$@"
