# Builds every package when a tag such as v0.1.0 is pushed, and publishes them to a GitHub release, PyPI and crates.io.
# It has never run: `.ci/full workflow` only checks it with actionlint. docs/installing.md lists the settings that it needs.
name: Release

on:
  push:
    tags: ["v*"]
  # This builds and checks, and publishes nothing.
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  linux:
    strategy:
      matrix:
        arch: [x86_64, aarch64, armv7]
    runs-on: ubuntu-24.04
    container: rust:1.95.0-bookworm
    env:
      DEBEMAIL: ${{ vars.DEBEMAIL }}
    steps:
      - uses: actions/checkout@v4
      # The container's user does not own the checkout.
      - run: git config --global --add safe.directory "$PWD"
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: |
          source packaging/common.sh
          test "$GITHUB_REF_NAME" = "v$VERSION"
      - run: rustup target add aarch64-unknown-linux-gnu armv7-unknown-linux-gnueabihf
      - name: Build and check
        run: |
          source packaging/setup.sh
          packaging/build ${{ matrix.arch }}
          packaging/check-built ${{ matrix.arch }}
      - uses: actions/upload-artifact@v4
        with:
          name: linux-${{ matrix.arch }}
          path: target/packages/
          if-no-files-found: error

  other-systems:
    strategy:
      matrix:
        include:
          - { runner: macos-14, name: macos-aarch64, command: edgerun }
          - { runner: windows-2022, name: windows-x86_64, command: edgerun.exe }
    runs-on: ${{ matrix.runner }}
    steps:
      # The wheel's licence files are symbolic links.
      - run: git config --global core.symlinks true && git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: pip install --constraint packaging/requirements.txt maturin
      - run: python packaging/third-party frontends/python/licenses/THIRD-PARTY
      - run: maturin build --locked --profile dist-library --manifest-path frontends/python/Cargo.toml --out target/packages
      - name: Build the command
        run: |
          source packaging/common.sh
          cargo build --locked --profile dist --package edgerun-cli
          folder=edgerun-$VERSION-${{ matrix.name }}
          mkdir "$folder"
          cp target/dist/${{ matrix.command }} "$LICENSES"/* "$folder"
          tar -czf "target/packages/$folder.tar.gz" "$folder"
      - name: Run the sample
        run: |
          source packaging/checks.sh
          pip install target/packages/*.whl
          gives_the_golden_output python
          sees_a_cat edgerun
          sees_a_cat "$PWD/target/dist/${{ matrix.command }}"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: target/packages/
          if-no-files-found: error

  github:
    if: github.event_name == 'push'
    needs: [linux, other-systems]
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum -- *.deb *.tar.gz *.whl >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes ./*
        env:
          GH_TOKEN: ${{ github.token }}

  pypi:
    if: github.event_name == 'push'
    needs: [linux, other-systems]
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      # PyPI's trusted publishing takes this in place of a token.
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: mkdir dist && mv ./*.whl dist
      - uses: pypa/gh-action-pypi-publish@release/v1

  crates:
    if: github.event_name == 'push'
    needs: [linux, other-systems]
    runs-on: ubuntu-24.04
    environment: release
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo publish --locked --workspace --exclude=edgerun-{examples,hil,python,simulated-stick,test-support}
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}
