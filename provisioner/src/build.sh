#!/bin/sh
# Builds an environment. The base's own packages stay visible, and with them its pip if venv brings none.
set -e
printf '%s\n' "$REQUIREMENTS" >requirements.txt
if python3 -c 'import pip' 2>/dev/null; then pip=--without-pip; fi
python3 -m venv --system-site-packages ${pip:+"$pip"} /anser/env
# The base may be a virtual environment itself, which that option looks past.
packages=$(/anser/env/bin/python -c 'import site; print(site.getsitepackages()[0])')
python3 -c 'import site; print(*site.getsitepackages(), sep="\n")' >"$packages/anser-base.pth"
exec /anser/env/bin/python -m pip install --no-input --no-cache-dir --disable-pip-version-check -r requirements.txt
