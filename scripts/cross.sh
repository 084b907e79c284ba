#!/usr/bin/env bash
# Runs clippy for macOS and Windows, with warnings denied.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/tools.sh

PATH=$(cross_rust):$PATH

# Clippy links nothing, so the C of SQLite and zstd need not be compiled. For MSVC, the `cc` crate
# still copies the archive.
archiver=$PWD/target/cross/archiver
mkdir -p target/cross
cat >"$archiver" <<'END'
#!/bin/sh
for word; do
    case $word in -out:*) : >"${word#-out:}" ;; esac
done
END
chmod +x "$archiver"

flags=()
for target in "${CROSS_TARGETS[@]}"; do
    flags+=("--target=$target")
    export "CC_${target//-/_}=true" "AR_${target//-/_}=$archiver"
done
cargo clippy --locked --target-dir target/cross "${flags[@]}" "$@" -- -D warnings
