#!/usr/bin/env bash
# fuzz/run.sh [SECONDS [TARGET...]]    fuzzes each target, by default all for 20 s, starting from the test files
#
# Needs `cargo install cargo-fuzz`. Without a sanitizer it runs on stable Rust. Findings go to fuzz/artifacts.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

seconds=${1:-20}
targets=("${@:2}")
[ ${#targets[@]} -gt 0 ] || mapfile -t targets < <(cargo fuzz list)

for target in "${targets[@]}"; do
    corpus=corpus/$target
    megabytes=512
    mkdir -p "$corpus"
    case $target in
    gzip) for file in ../tests/fixtures/npy/*.npy; do gzip -c "$file" >"$corpus/${file##*/}"; done ;;
    arrow) cp ../tests/fixtures/tables/*.{arrow,arrows,feather} "$corpus" ;;
    csv)
        printf 'Title\n\nx,text,n\r\n0.5,"a ""b""\nc",-1\r\n"1,234.5",d,\r\n' >"$corpus/commas"
        printf '\xFF\xFE1\0;\0002\0,\0005\0\n\0' >"$corpus/wide"
        printf '# a b\n1 2e3\n3 true\n' >"$corpus/spaces"
        ;;
    folder)
        printf '\n#FILE %s\n%s' dataset_dict.json '{"splits":["a"]}' a/dataset_info.json '{}' a/0.csv $'x,k\n1,u' \
            a/state.json '{"_data_files":[{"filename":"0.csv"}],"_indices_data_files":null}' >"$corpus/saved"
        printf '\n#FILE %s\n%s' k=1/0.csv $'x,y\n1,2' k=a%20b/1.csv $'x\n2.5' >"$corpus/partitions"
        printf '\n#FILE %s\n%s' k=1/0.csv $'x\n1' _delta_log/00000000000000000000.json \
            '{"protocol":{"minReaderVersion":3,"readerFeatures":["timestampNtz"]}}
            {"metaData":{"schemaString":"{\"fields\":[{\"name\":\"k\",\"type\":\"long\"}]}","partitionColumns":["k"]}}
            {"add":{"path":"k=1/0.csv","partitionValues":{"k":"1"}}} {"remove":{"path":"1.csv"}}' >"$corpus/delta"
        ;;
    hdf5) cp ../tests/fixtures/hdf5/*.{h5,nc} "$corpus" ;;
    image)
        cp ../tests/fixtures/images/*.{jpg,png,webp} "$corpus"
        # A few bytes can fairly describe an image at the limit of pixels, which takes up to 2 GB to decode.
        megabytes=2560
        ;;
    packed) cp ../tests/fixtures/packed-v1/*.bpk "$corpus" ;;
    megatron) { printf '\x12'; cat ../tests/fixtures/megatron/documents.idx; } >"$corpus/seed" ;;
    tiledb) python3 tiledb_seeds.py "$corpus" ;;
    zarr) python3 zarr_seeds.py "$corpus" ;;
    idx) printf '\0\0\x0B\x02\0\0\0\x02\0\0\0\x01abcd' >"$corpus/seed" ;;
    tokens) printf '\x88\xD8\x34\x01\x01\0\0\0\x02\0\0\0abcd' >"$corpus/seed" ;;
    raw) printf 'u16[2,1]+1\nabcdefghi' >"$corpus/seed" ;;
    *) find ../tests/fixtures -name "*.${target/burnpack/bpk}" -size -16k -exec cp {} "$corpus" \; ;;
    esac
    cargo fuzz run --sanitizer none --codegen-units 16 "$target" -- \
        -max_total_time="$seconds" -max_len=16384 -len_control=0 -rss_limit_mb="$megabytes" -timeout=5
done
