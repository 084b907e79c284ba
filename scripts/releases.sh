#!/usr/bin/env bash
# Checks that the package builds with its `rust-version`, and that it collects with Rust 1.80.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/tools.sh

declared=$(rust_release "$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)")
RUSTC=$declared/rustc "$declared/cargo" check --locked --target-dir target/rust-version

COVREL_OTHER_RUST=$(rust_release 1.80)
export COVREL_OTHER_RUST
scripts/test.sh --run-ignored only another_toolchain
