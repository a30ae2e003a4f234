#!/bin/sh
# Build a wheel, install it in a clean environment outside the checkout, and run every command
# and the README there.
set -eu
root=$(pwd)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

"${PYTHON:-python3}" -m venv "$folder/env"
"$folder/env/bin/pip" wheel --quiet --no-deps --wheel-dir "$root/dist" "$root"
"$folder/env/bin/pip" install --quiet "$(ls -t "$root"/dist/spikecli-*.whl | head -n 1)"
PATH="$folder/env/bin:$PATH" sh "$root/scripts/smoke.sh"
"$folder/env/bin/python" "$root/scripts/run_examples.py" "$root/README.md"
