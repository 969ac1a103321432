#!/usr/bin/env bash
# Fills a folder with all that Culvert's image holds: rootfs.sh BINARY_FOLDER FOLDER
set -euo pipefail
binaries=("$1"/culvert "$1"/culvert-operator)
root=$2

install -D -s -m 755 -t "$root/usr/local/bin" "${binaries[@]}"
install -D -m 644 -t "$root/etc/ssl/certs" /etc/ssl/certs/ca-certificates.crt
install -D -m 644 -t "$root/usr/share/doc/culvert" LICENSE
# Where Debian's OpenSSL looks for them.
mkdir -p "$root/usr/lib/ssl"
ln -sfn /etc/ssl/certs/ca-certificates.crt "$root/usr/lib/ssl/cert.pem"
ln -sfn /etc/ssl/certs "$root/usr/lib/ssl/certs"
# The loader keeps its path. Libraries go where it looks by default, and the first of a name wins.
ldd "${binaries[@]}" | while read -r first arrow path _; do
  if [[ $arrow == '=>' ]]; then
    [[ -e $root/usr/lib/$first ]] || install -s -m 755 "$path" "$root/usr/lib/$first"
  elif [[ $first == /* && $first != *: ]]; then
    install -D -m 755 "$first" "$root$first"
  fi
done
chmod -R a+rX "$root"
