#!/usr/bin/env bash
# Builds target/gpu-check.tar.gz: all that run.sh needs on a GPU host with no Rust toolchain.
set -euo pipefail
cd "$(dirname "$0")/.."
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
target=$CARGO_TARGET_DIR
bundle=$target/gpu-check
limit=$((50 << 20))

rm -rf "$bundle"
mkdir -p "$bundle"
export CARGO_PROFILE_RELEASE_STRIP=symbols
cargo build --release --bin bunchline --test conformance --test streaming --example cudarc_kernel \
    --message-format json-render-diagnostics |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' |
    while IFS= read -r program; do
        name=$(basename "$program")
        cp "$program" "$bundle/${name%%-*}"
    done
gpu-check/frameworks.sh "$bundle" candle_cuda burn_cuda burn_fusion
mkdir "$bundle/python"
python3 -m pip wheel --quiet --no-deps --wheel-dir "$bundle/python" .
cp -r python/tests/{*.py,lingering} "$bundle/python"
mkdir -p "$bundle/benches/comparison"
cp benches/compare.py "$bundle/benches"
cp benches/comparison/*.py "$bundle/benches/comparison"
mkdir "$bundle/trainers"
cp gpu-check/trainers/*.py "$bundle/trainers"
cp gpu-check/{run.sh,probes.cu} "$bundle"
git describe --always --dirty >"$bundle/COMMIT" 2>/dev/null || echo unknown >"$bundle/COMMIT"

tar -czf "$bundle.tar.gz" -C "$target" gpu-check
bytes=$(wc -c <"$bundle.tar.gz")
if ((bytes >= limit)); then
    echo "the bundle has $bytes bytes, which is past the limit of $limit" >&2
    exit 1
fi
echo "wrote $bundle.tar.gz ($((bytes >> 10)) KiB); unpack it on the GPU host and run gpu-check/run.sh"
