# Installs what cross-building and emulation need, and exports the cargo settings for it.
# Source it from bash, as root, on Debian 12. With rustup and a network, `rustup target add` replaces the sysroot.

source "$(dirname "${BASH_SOURCE[0]}")/cross-env.sh"

# A private view of apt. It adds backports, whose system emulator can sit beside a newer qemu-utils, and arm64.
APT=(-qq -o "Dir::Etc::SourceList=$CROSS/apt/backports.sources" -o "Dir::State::Lists=$CROSS/apt/lists"
  -o "Dir::Cache=$CROSS/apt/cache" -o APT::Architectures::=arm64 -o DPkg::Lock::Timeout=300)

update_apt() {
  [[ -v APT_IS_FRESH ]] && return
  mkdir -p "$CROSS"/apt/{lists/partial,cache}
  sed -e '/^$/,$d' -e 's/^Suites:.*/Suites: bookworm-backports/' \
    /etc/apt/sources.list.d/debian.sources >"$CROSS/apt/backports.sources"
  apt-get "${APT[@]}" update
  APT_IS_FRESH=true
}

install_emulators() {
  hash qemu-aarch64 qemu-system-{arm,aarch64,riscv32} {aarch64-linux-gnu,arm-linux-gnueabihf}-gcc cpio ssh /usr/sbin/sshd 2>/dev/null && return
  update_apt
  DEBIAN_FRONTEND=noninteractive apt-get "${APT[@]}" install -y --no-remove --no-install-recommends \
    cpio qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc-arm-linux-gnueabihf libc6-dev-armhf-cross \
    openssh-{client,server} {qemu-system-{arm,riscv,common,data},opensbi}/bookworm-backports
}

# Unpacks what hil/guest/run boots: Debian's arm64 kernel, its USB/IP modules, and busybox.
install_guest() {
  [[ -d $GUEST_FILES ]] && return
  update_apt
  local kernel
  kernel=$(apt-cache "${APT[@]}" -q=0 depends linux-image-arm64:arm64 | sed -n 's/^ *Depends: //p')
  rm -rf "$GUEST_FILES.new"
  mkdir "$GUEST_FILES.new"
  (
    cd "$GUEST_FILES.new"
    apt-get "${APT[@]}" -o APT::Sandbox::User=root download busybox-static:arm64 "$kernel"
    dpkg-deb --fsys-tarfile busybox-static*.deb | tar -x --transform 's|.*/||' ./bin/busybox
    dpkg-deb --fsys-tarfile linux-image*.deb | tar -x --transform 's|.*/||;s|^vmlinuz.*|vmlinuz|' --wildcards \
      './boot/vmlinuz-*' '*/'{usb-common,usbcore,usbip-core,vhci-hcd}.ko
    rm ./*.deb
  )
  mv "$GUEST_FILES.new" "$GUEST_FILES"
}

# Builds the standard library for target $1 from source, once for each compiler version.
build_sysroot() {
  local target=$1 root=$2 version=$3 packages
  local libraries=$root/sysroot/lib/rustlib/$target/lib
  [[ -d $libraries ]] && return
  [[ -d $root/source ]] || micromamba create -y -q -p "$root/source" -c conda-forge --no-deps "rust-src=$version"
  case $target in
    *-none-*) packages=(-p alloc --features compiler-builtins-mem) ;;
    # Nothing will run or be linked, so `true` stands for the linker, and optimizing would only take time.
    *-apple-* | *-windows-*) packages=(-p std --features panic-unwind --config "target.$target.linker='true'"
      --config profile.release.opt-level=0) ;;
    *) packages=(-p sysroot --features backtrace,panic-unwind) ;;
  esac
  RUSTC_BOOTSTRAP=1 __CARGO_DEFAULT_LIB_METADATA=cross RUSTFLAGS="-Zforce-unstable-if-unmarked -Cembed-bitcode=yes" \
    cargo build --quiet --release --locked "${packages[@]}" --target "$target" --target-dir "$root/build" \
    --manifest-path "$root/source/lib/rustlib/src/rust/library/Cargo.toml"
  mkdir -p "$libraries.new"
  cp "$root/build/$target"/release/deps/*.rlib "$libraries.new"
  mv "$libraries.new" "$libraries"
}

# Provides the standard library for each target that is named.
install_targets() {
  local version target
  version=$(rustc --version | cut -d' ' -f2)
  for target; do
    [[ -d $(rustc --print target-libdir --target "$target") ]] && continue
    build_sysroot "$target" "$CROSS/$version" "$version"
  done
  source "$(dirname "${BASH_SOURCE[0]}")/cross-env.sh"
}

install_emulators
install_guest
install_targets "${CROSS_TARGETS[@]}"
