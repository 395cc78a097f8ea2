#!/bin/sh
# Fetches an OCI image, in a build's jail. sessions/environment/image_provider.c runs it twice:
#
#   resolve SOURCE          prints the digest of its manifest
#   unpack SOURCE DIGEST    leaves its files in ~/root, and prints its configuration
#
# After a failure, standard output holds the reason. VERIFY, CERTIFICATES and LOGINS are about the
# registry, and MAX_MB is the limit on disk.

set -eu
step=$1
source=$2
: "${VERIFY:=true}" "${CERTIFICATES:=/run/empty}"

# /tmp is memory, and an archive can be larger than that.
export TMPDIR="$HOME/tmp" REGISTRY_AUTH_FILE=/tmp/logins.json
mkdir -p "$TMPDIR"
printf '%s' "${LOGINS:-"{}"}" >"$REGISTRY_AUTH_FILE"

fail() {
    reason=$(tail -n 1 /tmp/errors | sed -e 's/^time=.* msg="\(.*\)" *$/\1/; s/\\"/"/g' \
        -e 's/^ *⨯ *//; s/^Error parsing image name "[^"]*": //; s/Localhost/localhost/g')
    printf '%s: %.600s' "$1" "$reason"
    case $reason in
    *Forbidden*)
        printf ' (a private address must be in "allow_private", and any other host in "hosts")' ;;
    *'file too large'* | *'no space left'* | *'quota exceeded'*)
        printf ' (disk_mb in build_limits)' ;;
    *x509:*) printf ' ("ca" in "registries")' ;;
    *'HTTP response to HTTPS'*) printf ' ("insecure" in "registries")' ;;
    *'pinging container registry'* | *toomanyrequests*) exit 75 ;;
    esac
    exit 1
}

fetch() {
    skopeo --insecure-policy --tmpdir "$TMPDIR" "$@" 2>/tmp/errors
}

digest_of() {
    fetch inspect --raw --tls-verify="$VERIFY" --cert-dir "$CERTIFICATES" "$source" >manifest &&
        fetch manifest-digest manifest
}

# Fails if what is here, with the blocks that standard input lists as tar does, is over the limit.
check_size() {
    awk -v kib="$(du -sk . | cut -f 1)" -v most="$((MAX_MB * 1024))" '
        { kib += 4 * int(($3 + 4095) / 4096) + 4 * ($3 == 0) }
        kib > most { exit 1 }
        END { if (kib > most) exit 1 }' && return
    echo "it needs over $MAX_MB MB to unpack (disk_mb in build_limits)"
    exit 1
}

list_layers() {
    for blob in layout/blobs/*/*; do
        tar --list --verbose --numeric-owner --file "$blob" 2>/dev/null || true
    done
}

if [ "$step" = resolve ]; then
    digest_of || fail 'could not find it'
    exit
fi

# umoci reads plain and gzip layers, but not zstd. Left plain, those of an archive are mislabelled.
fetch copy --retry-times 2 --remove-signatures --src-tls-verify="$VERIFY" \
    --src-cert-dir "$CERTIFICATES" --dest-compress-level 1 \
    "$source" oci:layout:image >&2 || fail 'could not fetch it'
if fetch inspect --raw oci:layout:image | grep -q '+zstd"'; then
    { fetch copy --dest-decompress oci:layout:image dir:plain && rm -r layout &&
        fetch copy --dest-oci-accept-uncompressed-layers dir:plain oci:layout:image &&
        rm -r plain; } >&2 || fail 'could not decompress it'
fi

# A registry was asked for the digest itself, but a file may have been replaced.
case $source in
docker:*) ;;
*)
    if [ "$(digest_of)" != "$3" ]; then
        echo 'it changed while it was being read'
        exit 75
    fi
    ;;
esac
rm "$REGISTRY_AUTH_FILE"
unset LOGINS
configuration=$(fetch inspect --config oci:layout:image) || fail 'it has no configuration'

# Where the jail's limit on disk is soft, this refuses a layer before it has written anything.
echo 'Unpacking the image' >&2
list_layers | check_size
umoci raw unpack --rootless --image layout:image root 2>/tmp/errors >&2 || fail 'could not unpack it'
if [ -L root ] || [ ! -d root ]; then
    echo 'its root is not a directory'
    exit 1
fi

# Sessions may run as other users. Through a FIFO they could talk to each other, read-only or not.
{ chmod -R u+rwX,go+rX,go-w root && find root ! -type f ! -type d ! -type l -delete &&
    rm -r layout; } 2>/tmp/errors || fail 'could not finish it'
check_size </dev/null
printf '%s' "$configuration"
