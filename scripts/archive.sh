#!/usr/bin/env bash
# Packs the programs in a directory as cargo-binstall expects them, into the current directory.
set -euo pipefail
source=$(dirname "$0")/..
built=${1:?give the directory of a release build}
version=$("$built/cargo-covrel" --version | cut -d' ' -f2)
name=cargo-covrel-$(rustc -vV | sed -n 's/^host: //p')-v$version
suffix=
if [ -f "$built/cargo-covrel.exe" ]; then suffix=.exe; fi

mkdir "$name"
cp "$built"/{cargo-covrel,covrel-shim}"$suffix" "$source"/{README.md,CHANGELOG.md,LICENSE-*} "$name"
tar -czf "$name.tgz" "$name"
rm -r "$name"
