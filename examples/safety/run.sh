#!/bin/sh
# Takes a SYNTHETIC archive from unsafe to safe. Usage: run.sh FOLDER
set -eu
here=$(dirname "$0")
out=${1:?name a folder to write to}
mkdir -p "$out"
cp "$here/synthetic_rules.jsonl" "$out/rules.jsonl"
python3 "$here/make_log.py" > "$out/log.jsonl"

# Unsafe, with exit code 3: the only rule for handoffs has had no exam.
pickwatch safety --archive "$out/rules.jsonl" || test $? = 3
pickwatch exam "$out/log.jsonl" --baseline no-rule --archive "$out/rules.jsonl" --rule refund-needs-order
pickwatch safety --archive "$out/rules.jsonl" --audit-log "$out/log.jsonl" --baseline no-rule
