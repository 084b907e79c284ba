# A tag such as v1.2.3 makes a draft release, with an archive for each system.
name: Release
on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        # The oldest Ubuntu, so that the binary runs with an older C library.
        system: [ubuntu-22.04, macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: cargo build --release --locked
      - run: scripts/archive.sh target/release
      - uses: actions/upload-artifact@v4
        with: { name: "${{ matrix.system }}", path: cargo-covrel-*.tgz }

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: { merge-multiple: true }
      - run: gh release create "$GITHUB_REF_NAME" --draft --repo "$GITHUB_REPOSITORY" ./*.tgz
        env: { GH_TOKEN: "${{ github.token }}" }
