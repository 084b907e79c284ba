#!/usr/bin/env bash
# Builds cargo-covrel, then does to a copy of the example crate what the README shows.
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
cargo covrel run --changed

echo "Now a slip in src/parse.rs, which some tests must catch."
sed 's/checked_mul/checked_add/' ../../testdata/example/src/parse.rs >src/parse.rs
status=0
cargo covrel run --changed || status=$?
# This is nextest's exit code for a failed test.
[ "$status" = 100 ]
