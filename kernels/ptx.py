#!/usr/bin/env python3
"""Turn each .cu file into ptx/NAME.ptx. Needs Linux and pip, but no GPU and no CUDA toolkit.

NVIDIA's wheels are installed on first use into $BUNCHLINE_TOOLS (default ~/.cache/bunchline).
"""

import argparse
import ctypes
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

KERNELS = Path(__file__).resolve().parent
SOURCES = sorted(KERNELS.glob("*.cu"))
HEADERS = sorted(KERNELS.glob("shared/*.cuh"))
PTX = KERNELS / "ptx"
SIMULATOR = KERNELS.parent / "tests" / "sim"

# A fused multiply-add would round differently from the CPU path.
OPTIONS = [b"--gpu-architecture=compute_70", b"--std=c++17", b"--fmad=false", b"-I" + bytes(KERNELS)]
ARCHITECTURES = ["sm_70", "sm_75", "sm_80", "sm_90", "sm_100", "sm_120"]
USAGE = re.compile(r"entry function '(\w+)'.*?(\d+) bytes stack frame, (\d+) bytes spill.*?Used (\d+) reg", re.DOTALL)


def run(*command: str | Path) -> str:
    """Return what a command prints, or exit with it if the command fails."""
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    output = done.stdout.decode(errors="replace")
    if done.returncode != 0:
        sys.exit(f"{output}{command[0]} failed with status {done.returncode}")
    return output


def tool(wheel: str, file: str) -> Path:
    """Find a file in one of the pinned wheels, installing the wheel if need be."""
    pins = (KERNELS / "requirements.txt").read_text().splitlines()
    pin = next(line for line in pins if line.startswith(f"{wheel}=="))
    cache = Path(os.environ.get("BUNCHLINE_TOOLS") or Path.home() / ".cache" / "bunchline").resolve()
    folder = cache / pin.replace("==", "-")
    if not folder.exists():
        print(f"installing {pin} into {cache}", file=sys.stderr)
        cache.mkdir(parents=True, exist_ok=True)
        # Install aside and rename, so that an interrupted or concurrent run leaves no half of a wheel.
        with tempfile.TemporaryDirectory(dir=cache) as aside:
            target = Path(aside) / "wheel"
            run(sys.executable, "-m", "pip", "install", "--no-deps", "--only-binary=:all:", "--target", target, pin)
            try:
                target.rename(folder)
            except OSError:
                if not folder.exists():
                    raise
    return next(folder.rglob(file), None) or sys.exit(f"{folder} has no {file}; delete the folder and run again")


def source_hash(source: bytes) -> str:
    """64-bit FNV-1a, which build.rs can repeat without a dependency."""
    state = 0xCBF29CE484222325
    for byte in source:
        state = (state ^ byte) * 0x100000001B3 % 2**64
    return f"{state:016x}"


def generate(path: Path) -> str:
    """Compile a source with NVRTC, under a first line that holds the hash of it and of all headers."""
    source, *headers = (file.read_bytes().replace(b"\r", b"") for file in [path, *HEADERS])
    library = tool("nvidia-cuda-nvrtc-cu12", "libnvrtc.so.12")
    # NVRTC opens its builtins by bare name, which finds them only once they are loaded.
    ctypes.CDLL(str(library.with_name("libnvrtc-builtins.so.12.0")))
    nvrtc = ctypes.CDLL(str(library))
    program = ctypes.c_void_p()

    def call(name: str, *arguments: object) -> None:
        if status := getattr(nvrtc, name)(*arguments):
            sys.exit(f"{name} failed with status {status}")

    def fetch(name: str) -> str:
        size = ctypes.c_size_t()
        call(f"{name}Size", program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        call(name, program, text)
        return text.value.decode()

    call("nvrtcCreateProgram", ctypes.byref(program), source, path.name.encode(), 0, None, None)
    status = nvrtc.nvrtcCompileProgram(program, len(OPTIONS), (ctypes.c_char_p * len(OPTIONS))(*OPTIONS))
    print(fetch("nvrtcGetProgramLog"), end="", file=sys.stderr)
    if status:
        sys.exit(f"{path.name} does not compile (NVRTC status {status})")
    digest = source_hash(b"".join([source, *headers]))
    return f"// {path.name} fnv1a {digest}\n{fetch('nvrtcGetPTX').rstrip()}\n"


def assemble(ptx: str, architecture: str, folder: Path) -> tuple[Path, str]:
    """Return the machine code for one architecture, and the assembler's report."""
    text, cubin = folder / "kernels.ptx", folder / f"{architecture}.cubin"
    text.write_text(ptx)
    return cubin, run(tool("nvidia-cuda-nvcc-cu12", "ptxas"), "-v", f"-arch={architecture}", "-o", cubin, text)


def check_assembly(ptx: str, folder: Path) -> None:
    """Fail unless every architecture keeps all of a thread's values in registers, and no division is slow."""
    if re.search(r"\b(div|rem)\.[su]64\b", ptx):
        sys.exit("a kernel divides 64-bit integers, which a GPU does in a long subroutine")
    failed = []
    for architecture in ARCHITECTURES:
        _, report = assemble(ptx, architecture, folder)
        kernels = USAGE.findall(report)
        if not kernels:
            sys.exit(f"{report}{architecture}: the assembler reported no kernel")
        for kernel, stack, spilled, registers in kernels:
            print(f"{architecture}: {kernel}: {registers} registers, {spilled} bytes spilled, {stack} bytes of stack")
        if re.search(r"[1-9]\d* bytes (stack frame|spill)", report):
            failed.append(architecture)
    if failed:
        sys.exit(f"a kernel spills or has a stack frame on {', '.join(failed)}")


def check_simulator() -> None:
    """Fail unless the simulated driver's signatures and constants are those of the real cuda.h."""
    if not SIMULATOR.exists():
        print(f"skipped the simulated driver: there is no {SIMULATOR}")
        return
    run("sh", SIMULATOR / "build.sh", "--check", tool("nvidia-cuda-runtime-cu12", "cuda.h").parent)
    print("the simulated driver agrees with cuda.h")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="compare with ptx/, and assemble it without spills")
    mode.add_argument("--sass", action="store_true", help="print the machine code for sm_90")
    names = [source.stem for source in SOURCES]
    parser.add_argument("--only", choices=names, help="take one family, not all")
    arguments = parser.parse_args()

    if arguments.check:
        check_simulator()
    for name in [arguments.only] if arguments.only else names:
        ptx, path = generate(KERNELS / f"{name}.cu"), PTX / f"{name}.ptx"
        with tempfile.TemporaryDirectory() as folder:
            if arguments.check:
                if not path.exists() or path.read_text() != ptx:
                    sys.exit(f"{path.name} is not what {name}.cu compiles to; run `python3 kernels/ptx.py`")
                check_assembly(ptx, Path(folder))
            elif arguments.sass:
                cubin, _ = assemble(ptx, "sm_90", Path(folder))
                print(run(tool("nvidia-cuda-nvdisasm", "nvdisasm"), "--print-code", cubin), end="")
            else:
                path.write_text(ptx)
                print(f"wrote {path}")


if __name__ == "__main__":
    main()
