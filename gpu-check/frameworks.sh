#!/usr/bin/env bash
# frameworks.sh OUT_DIR PROGRAM...     Builds the integrations' CUDA tests: candle_cuda, burn_cuda or burn_fusion.
#
# They launch none of the frameworks' kernels, so they are built without the compilers of those: with a stand-in for
# nvcc, and with no LLVM. The same programs run on a GPU and on the simulated driver.
set -euo pipefail
out=$(realpath "${1:?usage: frameworks.sh OUT_DIR PROGRAM...}")
cd "$(dirname "$0")/.."
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}

# build PROGRAM INTEGRATION CARGO_ARGUMENT...
build() {
    local built
    built=$(cargo rustc --locked --manifest-path "integrations/$2/Cargo.toml" \
        --message-format json-render-diagnostics "${@:3}" | sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
    strip -o "$out/$1" "$built"
}

# build_burn PROGRAM CARGO_ARGUMENT...
build_burn() {
    local arguments=("$1" bunchline-burn/cuda-check --test burn_cuda "${@:2}" --) stubs=$CARGO_TARGET_DIR/$1-no-llvm.c
    # With DOCS_RS, cubecl's build scripts neither download nor link LLVM.
    DOCS_RS=1 build "${arguments[@]}" -C link-arg=-Wl,--unresolved-symbols=ignore-all
    # That link shows which functions are missing. In the next, each is there, and aborts.
    nm -Du "$out/$1" | awk '$2 ~ /^(LLVM|cubecl_)/ { print "void " $2 "(void) { __builtin_abort(); }" }' >"$stubs"
    DOCS_RS=1 build "${arguments[@]}" -C "link-arg=$stubs"
}

for program in "${@:2}"; do
    case $program in
    candle_cuda)
        toolkit=$CARGO_TARGET_DIR/toolkit
        sh tests/sim/toolkit/build.sh "$toolkit"
        PATH=$toolkit/bin:$PATH NVCC=$toolkit/bin/nvcc CUDA_PATH=$toolkit CUDA_COMPUTE_CAP=80 \
            build "$program" bunchline-candle --test candle_cuda --features cuda
        ;;
    burn_cuda) build_burn "$program" ;;
    burn_fusion) build_burn "$program" --features fusion ;;
    *) echo "there is no program '$program'" >&2 && exit 2 ;;
    esac
done
