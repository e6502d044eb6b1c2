"""`write FOLDER` saves the arguments of npz.hlo in many ways; `check FILE` reads them back."""

import sys
import zipfile
from pathlib import Path

import numpy as np

MATRICES = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
ARRAYS = [
    MATRICES,
    np.array([1 + 2j, -3.5j], np.complex64),
    np.array([0x3F80, 0xC040], np.uint16).view("V2"),
    np.array([0x3C], np.uint8).view("V1"),
    np.array(-5, np.int64),
    np.array([True, False]),
    np.zeros((0, 2), np.uint16),
]


def write(folder: Path) -> None:
    np.savez(folder / "stored", *ARRAYS)
    np.savez_compressed(folder / "deflated", *ARRAYS)
    np.savez(folder / "fortran", np.asfortranarray(MATRICES), *ARRAYS[1:])
    np.savez(folder / "big_endian", *(x.astype(x.dtype.newbyteorder(">")) for x in ARRAYS))
    np.savez(folder / "too_few", *ARRAYS[:2])
    np.savez(folder / "too_many", *ARRAYS, MATRICES)
    np.savez(folder / "wrong_type", MATRICES.astype(np.float64), *ARRAYS[1:])
    np.savez(folder / "wrong_shape", *ARRAYS[:4], np.array([-5]), *ARRAYS[5:])
    np.savez(folder / "records", np.zeros(2, [("a", "f4")]), *ARRAYS[1:])
    stored = (folder / "stored.npz").read_bytes()
    (folder / "truncated.npz").write_bytes(stored[:-30])
    (folder / "damaged.npz").write_bytes(stored.replace(MATRICES.tobytes(), (-MATRICES).tobytes()))

    zipfile.ZIP64_LIMIT = zipfile.ZIP_FILECOUNT_LIMIT = 1
    with zipfile.ZipFile(folder / "zip64.npz", "w") as archive:
        for i, x in reversed(list(enumerate(ARRAYS))):
            with archive.open(f"arr_{i}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, x, version=(2, 0))


def check(path: Path) -> None:
    with np.load(path) as archive:
        assert archive.files == [f"arr_{i}" for i in range(len(ARRAYS))]
        for got, want in zip(archive.values(), ARRAYS, strict=True):
            assert (got.dtype, got.shape, got.tobytes()) == (want.dtype, want.shape, want.tobytes())


{"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]))
