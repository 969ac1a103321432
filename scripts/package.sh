#!/usr/bin/env bash
# Writes the release's files: package.sh CULVERT FOLDER
set -euo pipefail
culvert=$1
out=$2
name=culvert-$("$culvert" --version | cut -d' ' -f2)-linux-$(uname -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

rm -rf "$out"
mkdir -p "$out" "$work/$name/completions"
install -s "$culvert" "$work/$name/culvert"
cp -r README.md CHANGELOG.md LICENSE docs examples "$work/$name/"
for shell in bash zsh fish; do "$culvert" completions "$shell" >"$work/$name/completions/culvert.$shell"; done
"$culvert" schema | tee "$out/culvert.schema.json" >"$work/$name/culvert.schema.json"
python3 scripts/notices.py >"$work/$name/THIRD-PARTY.txt"
tar -C "$work" --owner 0 --group 0 --sort name -czf "$out/$name.tar.gz" "$name"
helm package charts/culvert --destination "$out" >/dev/null
cp deploy/install.yaml "$out"
(cd "$out" && sha256sum -- * >"$work/sums" && tee SHA256SUMS <"$work/sums")
