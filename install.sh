#!/bin/sh
# Install or upgrade the `fewhours` command on macOS or Linux: sh install.sh [BACKEND]
# BACKEND is a value of uv's --torch-backend, or pypi. docs/install.md describes the default.
set -eu
cd "$(dirname "$0")"
python_version=$(cat .python-version)

if [ "$(uname -s)" = Darwin ]; then
    if [ "$(sysctl -n hw.optional.arm64 2>/dev/null)" != 1 ]; then
        echo "error: torch, ONNX Runtime and numba have no builds for Intel Macs." >&2
        exit 2
    fi
    default_backend=pypi
elif nvidia-smi >/dev/null 2>&1; then
    default_backend=auto
else
    # `auto` would select the large XPU build on any machine with Intel graphics.
    default_backend=cpu
fi
backend=${1:-$default_backend}

if ! command -v uv >/dev/null; then
    uv_installer=$(curl -LsSf https://astral.sh/uv/install.sh || wget -qO- https://astral.sh/uv/install.sh)
    UV_INSTALL_DIR="$HOME/.local/bin" sh -c "$uv_installer"
    uv() { "$HOME/.local/bin/uv" "$@"; }
fi

# With --no-build nothing is ever compiled, but uv then also requires this project as a wheel.
wheel_directory=$(mktemp -d)
trap 'rm -rf "$wheel_directory"' EXIT
uv build --quiet --wheel --python "$python_version" --out-dir "$wheel_directory"

if [ $# = 0 ] && [ "$backend" != pypi ] &&
    ! echo torch | uv pip compile --quiet --no-deps --python "$python_version" --torch-backend "$backend" -; then
    echo "PyTorch's index is unreachable, so torch comes from PyPI, with about 3 GB of CUDA libraries." >&2
    backend=pypi
fi
set -- --no-build --reinstall --compile-bytecode --python "$python_version"
[ "$backend" = pypi ] || set -- "$@" --torch-backend "$backend"
uv tool install "$@" "$wheel_directory"/*.whl
# This fails if the shell's profile already has the directory.
uv tool update-shell || true
if shortcut=$("$(uv tool dir --bin)/fewhours" shortcut); then
    echo "Installed. To start, open fewhours on the desktop or in the application menu: $shortcut"
else
    echo "Installed. Open a new terminal, and run: fewhours app"
fi
