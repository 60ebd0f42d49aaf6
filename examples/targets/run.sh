#!/bin/sh
# Builds, validates and trains on SYNTHETIC fixtures. Usage: run.sh FOLDER
set -eu
out=${1:?name a folder to write to}
mkdir -p "$out"

python3 "$(dirname "$0")/make_fixtures.py" > "$out/fixtures.jsonl"
pickwatch targets build "$out/fixtures.jsonl" --out "$out"
pickwatch targets validate --targets "$out/targets_v2.jsonl" --pairwise-targets "$out/pairwise_targets.jsonl" \
    --out "$out" --json --markdown
PYTHONPATH=$(dirname "$0") pickwatch targets train --targets "$out/targets_v2.jsonl" --run make_fixtures:run --out "$out"
