# Installs what `build` and `check` need, but for Rust and its two Arm targets.
# Source it from bash, in the repository's root, as root on Debian 12 for x86-64.

source packaging/common.sh

install_debian_tools() {
  local packages=(lintian pkg-config python3-venv qemu-user gcc-{aarch64-linux-gnu,arm-linux-gnueabihf} libc6-dev-{arm64,armhf}-cross)
  dpkg --status "${packages[@]}" &>/dev/null && return
  apt-get -qq update
  DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends "${packages[@]}"
}

install_python_tools() {
  local tools=$CROSS/packaging-tools
  [[ -x $tools/bin/pip ]] || python3 -m venv "$tools"
  PATH=$tools/bin:$PATH
  pip install --quiet --requirement packaging/requirements.txt
}

# Unpacks Python, pip and NumPy for architecture $1 with all that they need, for QEMU to run. Nothing is installed.
unpack_arm_python() (
  select_architecture "$1"
  [[ -d $debian_root ]] && return
  local work=$debian_root.new
  rm -rf "$work"
  mkdir -p "$work"/{lists,archives}/partial
  # With an empty status file, apt takes the system to be bare, and so fetches every dependency.
  touch "$work/status"
  local apt=(apt-get -qq -o "APT::Architecture=$debian_arch" -o "APT::Architectures=$debian_arch" -o APT::Sandbox::User=root
    -o "Dir::State::Status=$work/status" -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work")
  "${apt[@]}" update &&
    "${apt[@]}" install -y --download-only --no-install-recommends python3-numpy python3-pip-whl &&
    printf '%s\n' "$work"/archives/*.deb | xargs -I DEB dpkg-deb --extract DEB "$work/root" &&
    mv "$work/root" "$debian_root" &&
    rm -r "$work"
)

install_debian_tools
install_python_tools
unpack_arm_python aarch64
unpack_arm_python armv7
