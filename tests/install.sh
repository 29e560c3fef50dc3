#!/usr/bin/env bash
# Installs the project as users do, from a wheel and from a git URL, and runs it elsewhere.
set -euo pipefail
source_dir=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"${PYTHON:-python3}" -m build --outdir "$scratch/dist" . >"$scratch/build.log" 2>&1 ||
    { cat "$scratch/build.log"; exit 1; }
"${PYTHON:-python3}" -m venv "$scratch/venv"
cd "$scratch"
for package in dist/*.whl "git+file://$source_dir"; do
    venv/bin/pip install --quiet "$package"
    venv/bin/python -m trainer --model=mnist_softmax --model_dir=run
    venv/bin/estimator-trainer evaluate --model_dir=run
    venv/bin/estimator-export show run
    venv/bin/estimator-trainer report run
    venv/bin/estimator-trainer new mine
    venv/bin/pip uninstall --quiet --yes estimator-trainer
    rm -r run mine.py
done
