"""zarr_seeds.py CORPUS writes the test stores as inputs of the `zarr` target."""

import sys
import tarfile
from collections import defaultdict
from pathlib import Path

STORES = Path(__file__).resolve().parents[1] / "tests/fixtures/zarr/stores.tar.gz"


def main() -> None:
    seeds: dict[str, bytes] = defaultdict(bytes)
    with tarfile.open(STORES) as archive:
        for member in archive:
            if file := archive.extractfile(member):
                store, name = member.name.split("/", 1)
                seeds[store] += f"\n#FILE {name}\n".encode() + file.read()
    for store, seed in seeds.items():
        Path(sys.argv[1], store).write_bytes(seed)


if __name__ == "__main__":
    main()
