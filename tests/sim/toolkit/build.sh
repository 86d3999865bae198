#!/bin/sh
# build.sh OUT_DIR    builds a CUDA toolkit's stand-in around the simulated driver, in OUT_DIR/bin and OUT_DIR/lib
#
# The libraries have the names of CUDA 12's, so a program that is linked to them also runs on the real ones.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
out=${1:?usage: build.sh OUT_DIR}
mkdir -p "$out/bin" "$out/lib" "$out/include"
cp -p "$here/nvcc" "$out/bin"
for library in cublas.12 cublasLt.12 cudart.12 curand.10 nvrtc.12; do
    name=${library%.*} file=lib${library%.*}.so.${library#*.}
    gcc -shared -fPIC "-D$name" "-Wl,-soname,$file" "$here/libraries.c" -o "$out/lib/$file"
    ln -sf "$file" "$out/lib/lib$name.so"
done
sh "$here/../build.sh" "$out/lib"
