"""Writes the files in this folder with the real NumPy and safetensors, so that the tests need no Python."""

from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

HERE = Path(__file__).parent


def extremes(kind: str) -> np.ndarray:
    """The least and the greatest value that both `kind` and int64 hold, with 1 between them."""
    limits = np.iinfo(kind)
    return np.array([limits.min, 1, min(limits.max, 2**63 - 1)], dtype=kind)


def main() -> None:
    arrays = {kind: extremes(kind) for kind in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")}
    arrays |= {kind: np.array([-1.5, 2.0**-24, 65504, -np.inf, np.nan], dtype=kind) for kind in ("f2", "f4", "f8")}
    arrays |= {"b1": np.array([True, False]), "scalar": np.array(2.5), "empty": np.zeros((0, 3), dtype="f4")}
    save_file(arrays, HERE / "types.safetensors", metadata={"note": 'é "quoted"\n'})
    np.savez(HERE / "types.npz", allow_pickle=False, **arrays)
    swapped = {name: array.astype(array.dtype.newbyteorder(">")) for name, array in arrays.items()}
    np.savez_compressed(HERE / "big_endian.npz", allow_pickle=False, **swapped)
    np.save(HERE / "fortran.npy", np.asfortranarray(np.arange(24, dtype=">i2").reshape(2, 3, 4)))
    np.save(HERE / "matrix.npy", np.arange(6, dtype="f4").reshape(2, 3))


if __name__ == "__main__":
    main()
