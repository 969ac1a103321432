#!/usr/bin/env bash
# Runs the masking and window examples on a sample file: demo.sh CULVERT
set -euo pipefail
culvert=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

heading() { printf '\n== %s\n' "$1"; }

python3 bench/payments.py 130000 --accounts 3 >"$work/payments.jsonl"
heading "Made-up payments"
sed -n 5,7p "$work/payments.jsonl"

heading "culvert run examples/payments.yaml --input payments.jsonl --output masked.jsonl"
"$culvert" run examples/payments.yaml --input "$work/payments.jsonl" --output "$work/masked.jsonl" 2>&1
sed -n 5,7p "$work/masked.jsonl"

heading "culvert run examples/spend.yaml --input masked.jsonl"
"$culvert" run examples/spend.yaml --input "$work/masked.jsonl" 2>&1
