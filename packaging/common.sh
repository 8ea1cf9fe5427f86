# What the scripts in this folder share. Source it from bash, in the repository's root.

# The release workflow also uses this file on macOS and Windows, where nothing is cross-built.
[[ $OSTYPE != linux* ]] || source .ci/cross-env.sh

ARCHITECTURES=(x86_64 aarch64 armv7)
# That of Debian 10, and so of the Coral Dev Board's Mendel.
OLDEST_GLIBC=2.28
VERSION=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
BUILT=${CARGO_TARGET_DIR:-$PWD/target}
[[ $BUILT == /* ]] || BUILT=$PWD/$BUILT
PACKAGES=$BUILT/packages
# The one place that has every licence text, as a wheel can take them only from its own folder.
LICENSES=frontends/python/licenses

# Sets the names that each tool has for architecture $1.
select_architecture() {
  arch=$1
  case $arch in
    x86_64)
      rust_target=x86_64-unknown-linux-gnu
      gnu_target=x86_64-linux-gnu
      debian_arch=amd64
      python_arch=x86_64
      emulator=()
      ;;
    aarch64)
      rust_target=aarch64-unknown-linux-gnu
      gnu_target=aarch64-linux-gnu
      debian_arch=arm64
      python_arch=aarch64
      # The Pi 3's core, which has no extension that a wrong build could lean on.
      emulator=(qemu-aarch64 -cpu cortex-a53)
      ;;
    armv7)
      rust_target=armv7-unknown-linux-gnueabihf
      gnu_target=arm-linux-gnueabihf
      debian_arch=armhf
      python_arch=armv7l
      emulator=(qemu-arm -cpu cortex-a7)
      ;;
    *) echo "unknown architecture '$arch': choose from ${ARCHITECTURES[*]}" >&2 && exit 2 ;;
  esac
  wheel_platform=manylinux_${OLDEST_GLIBC/./_}_$python_arch
  # Where setup.sh unpacks Debian's Python and NumPy for it.
  debian_root=$CROSS/python/$debian_arch
}
