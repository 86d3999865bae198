#!/usr/bin/env bash
# Runs the test suites, compute-sanitizer and the benchmarks on this host's GPU, and writes one report.
#
# Usage: run.sh [REPORT [STEP...]]     The default is all the steps: suites, sanitizer, bench, trainers, probes, python,
# frameworks and compare. Files of up to 35 GB are made in $TMPDIR, which should lie on the disk to be measured.
# Exits with 1 if a step fails. A step whose tool is missing is reported as skipped.
set -uo pipefail
here=$(cd "$(dirname "$0")" && pwd)
report=${1:-gpu-report.md}
steps=("${@:2}")
((${#steps[@]})) || steps=(suites sanitizer bench trainers probes python frameworks compare)
export BUNCHLINE_TEST_DEVICE=cuda
log=$(mktemp)
details=$(mktemp)
site=$(mktemp -d)
trap 'rm -rf "$log" "$details" "$site"' EXIT
summary=()
status=0

# check TITLE COMMAND...
check() {
    local title=$1 start=$SECONDS result=passed
    shift
    timeout "${BUNCHLINE_CHECK_TIMEOUT:-1200}" "$@" >"$log" 2>&1 || { result="FAILED (exit $?)" status=1; }
    if [[ $result == passed ]] && grep -q '^test result: ok. 0 passed' "$log"; then
        result="FAILED (no test ran)" status=1
    fi
    summary+=("| $title | $result | $((SECONDS - start)) |")
    echo "$title: $result"
    printf '\n## %s\n\n```\n%s\n```\n' "$title" "$(grep -v '^test .* ok$' "$log" | tail -n 200)" >>"$details"
}

skip() {
    summary+=("| $1 | skipped: $2 | |")
    echo "$1: skipped: $2"
}

step_suites() {
    check "conformance suite" "$here/conformance" --skip simulated
    check "streaming suite" "$here/streaming" --skip simulated
    check "demo" "$here/bunchline" demo --device cuda
    check "cudarc example" "$here/cudarc_kernel"
}

step_sanitizer() {
    local sanitizer tool
    sanitizer=$(PATH=$PATH:/usr/local/cuda/bin command -v compute-sanitizer) || {
        skip compute-sanitizer "it is not installed"
        return
    }
    for tool in memcheck racecheck initcheck synccheck; do
        # Some tests make the driver refuse an allocation on purpose.
        check "compute-sanitizer $tool" "$sanitizer" --tool "$tool" --error-exitcode 1 --report-api-errors no \
            "$here/conformance" --skip simulated --test-threads 4
    done
}

step_bench() {
    check "bunchline bench" "$here/bunchline" bench --device all
}

# with_package TITLE MODULES ARGUMENT...     Runs Python with the bundled package, if it has MODULES and a GPU.
with_package() {
    if ! python3 -c "import $2; assert torch.cuda.is_available()" 2>/dev/null; then
        skip "$1" "python3 lacks one of $2, or PyTorch sees no GPU"
        return
    fi
    python3 -m zipfile -e "$here"/python/bunchline-*.whl "$site"
    check "$1" env "PYTHONPATH=$site:$here${PYTHONPATH:+:$PYTHONPATH}" PYTHONDONTWRITEBYTECODE=1 python3 "${@:3}"
}

step_trainers() {
    with_package "trainers" "numpy, torch" -m trainers --folder "$site"
}

step_probes() {
    local nvcc
    nvcc=$(PATH=$PATH:/usr/local/cuda/bin command -v nvcc) || {
        skip probes "nvcc is not installed"
        return
    }
    check "building the probes" "$nvcc" -O3 -arch=native "$here/probes.cu" -lcublas -o "$site/probes"
    check "probes" "$site/probes" "$site"
}

step_python() {
    with_package "Python tests" "pytest, torch" -m pytest -q -rfEs --tb=short -p no:cacheprovider "$here/python"
}

step_frameworks() {
    local program libraries=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/cuda/lib64
    for program in candle_cuda burn_cuda burn_fusion; do
        if LD_LIBRARY_PATH=$libraries ldd "$here/$program" | grep -E 'libcu(blas|rand).*not found' >/dev/null; then
            skip "$program" "cuBLAS or cuRAND of CUDA 12 is not on LD_LIBRARY_PATH"
        else
            check "$program" env "LD_LIBRARY_PATH=$libraries" "$here/$program" --test-threads 1 --nocapture
        fi
    done
}

step_compare() {
    with_package "comparison" "numpy, torch" "$here/benches/compare.py" --device cuda --parts check targets epochs \
        --modes resident streaming --seconds 0.1 --out "${report%.md}-compare" --folder "$site"
}

for step in "${steps[@]}"; do
    if ! declare -F "step_$step" >/dev/null; then
        echo "there is no step '$step'" >&2
        exit 2
    fi
    "step_$step"
done

{
    echo "# GPU check of bunchline $(cat "$here/COMMIT"), $(date -u +%F)"
    echo
    echo "- GPU and driver: $(nvidia-smi --query-gpu=name,driver_version --format=csv,noheader 2>&1 | paste -sd ';')"
    echo "- Host: $(sed -n 's/^model name.*: //p' /proc/cpuinfo | head -n 1), $(nproc) cores, Linux $(uname -r)"
    printf '\n| Step | Result | Seconds |\n|---|---|---|\n'
    printf '%s\n' "${summary[@]}"
    cat "$details"
} >"$report"
echo "wrote $report"
exit "$status"
