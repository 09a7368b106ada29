#!/usr/bin/env bash
# Makes stand-ins for the three base images, for a machine that can pull none: Debian's packages, and the Rust
# toolchain on the PATH. Needs root and debootstrap.
#
#   docker/stand-ins.sh PREFIX    makes PREFIX-python, PREFIX-rust and PREFIX-redis
#
# DEBIAN_MIRROR, http_proxy and SSL_CERT_FILE (authorities that builds should trust) are honoured. These images, and all
# that are built on them, have the label triplemint.stand-in=PREFIX.
set -euo pipefail
prefix=${1:?give a prefix for the names of the images}
command -v debootstrap >/dev/null || { echo "debootstrap is missing: apt-get install debootstrap" >&2; exit 1; }

root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"

import() {
    local name=$prefix-$1 settings=()
    shift
    for setting in "LABEL triplemint.stand-in=$prefix" "ENV PATH=/usr/local/bin:/usr/bin:/usr/sbin" "$@"; do
        settings+=(--change "$setting")
    done
    tar -C "$root" -c . | docker import "${settings[@]}" - "$name"
}

# Unpacks packages without configuring them, which takes a tenth of the time.
add() {
    chroot "$root" apt-get install --quiet --yes --no-install-recommends --download-only "$@" >/dev/null
    for package in "$root"/var/cache/apt/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -C "$root" -x --keep-directory-symlink
        rm "$package"
    done
}

debootstrap --variant=minbase --include=ca-certificates,openssl bookworm "$root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >/dev/null
rm -rf "$root"/var/cache/apt/archives/*.deb "$root"/usr/share/{doc,info,locale,man}
chroot "$root" apt-get update --quiet >/dev/null
trust=/etc/ssl/certs/ca-certificates.crt
[[ -z ${SSL_CERT_FILE:-} ]] || cp "$SSL_CERT_FILE" "$root$trust"

add redis-server
chroot "$root" useradd --system redis
import redis

add python3-venv
ln -s python3 "$root/usr/bin/python"
chroot "$root" python -m compileall -q /usr/lib/python3.11
import python "ENV PIP_CERT=$trust"

add gcc libc6-dev
ln -s gcc "$root/usr/bin/cc"
toolchain=$(rustc --print sysroot)
cp -a "$toolchain"/bin/{cargo,rustc} "$root/usr/local/bin/"
cp -a "$toolchain"/lib/. "$root/usr/local/lib/"
import rust "ENV CARGO_HTTP_CAINFO=$trust"
