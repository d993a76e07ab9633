#!/usr/bin/env bash
# Install the system packages that the Python environment needs, if they are missing.
# Usage: system-packages.sh PYTHON [EXTRA_PACKAGE...]
set -euo pipefail
python=$1

if ! "$python" -c 'import sys; sys.exit(not (3, 10) <= sys.version_info[:2] <= (3, 14))'; then
  echo "pes_ros needs Python 3.10 to 3.14; found $("$python" -V). Try: make PYTHON=python3.14" >&2
  exit 1
fi

missing_packages=("${@:2}")
libraries=$(PATH="$PATH:/sbin" ldconfig -p)
require_library() { [[ $libraries == *"$1"* ]] || missing_packages+=("${@:2}"); }
require_library libEGL.so.1 libegl1
require_library libEGL_mesa.so.0 libegl-mesa0 libgl1-mesa-dri
require_library libGL.so.1 libgl1
require_library libusb-1.0.so.0 libusb-1.0-0
require_library libglib-2.0.so.0 libglib2.0-0
"$python" -c 'import ensurepip' 2>/dev/null || missing_packages+=(python3-venv)
# One of robosuite's requirements, evdev, is compiled during installation.
command -v gcc >/dev/null || missing_packages+=(gcc libc6-dev)
include_directory=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
[[ -f $include_directory/Python.h ]] || missing_packages+=(python3-dev)

((${#missing_packages[@]})) || exit 0
if ! command -v apt-get >/dev/null; then
  echo "Install your system's equivalents of these Debian packages: ${missing_packages[*]}" >&2
  exit 1
fi
echo "Installing system packages: ${missing_packages[*]}"
sudo_prefix=()
((EUID == 0)) || sudo_prefix=(sudo)
"${sudo_prefix[@]}" apt-get update -qq
"${sudo_prefix[@]}" apt-get install -y -qq "${missing_packages[@]}"
