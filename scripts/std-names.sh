#!/usr/bin/env bash
# Renews the names of the standard library's functions and methods, from rustup's `rust-docs`.
set -euo pipefail
cd "$(dirname "$0")/.."

docs=$(rustc --print sysroot)/share/doc/rust/html/std
{
    find "$docs" -name 'fn.*.html' | sed -E 's/.*fn\.(.*)\.html/\1/'
    grep -rhoE --include='*.html' 'id="(ty)?method\.[a-z0-9_]+' "$docs" | cut -d. -f2
} | LC_ALL=C sort -u | xargs | fold -sw 100 | sed 's/ $//' >src/selecting/usage/std_names.txt
