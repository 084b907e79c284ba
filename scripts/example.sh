#!/usr/bin/env bash
# Builds cargo-covrel, then runs the most valuable fifth of the example crate's tests.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/tools.sh
need_nextest
cargo build --locked --target-dir target
export PATH=$PWD/target/debug:$PATH

rm -rf target/example
cp -R testdata/example target/example
cd target/example
mv Cargo_test.toml Cargo.toml
cargo nextest run -E "$(cargo covrel select --budget 20%)"
