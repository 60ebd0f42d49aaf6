"""A bit for each stretch of checksums, which is clear only if an index has none in it.

Most keys are new, and this spares each of them a read from the disk.
"""

from typing import Final

import numpy as np
from numpy.typing import NDArray

CHECKSUM_BITS: Final = 32
_BITS_PER_ENTRY: Final = 8  # at least, so that it lets through about a tenth of the new keys
_MOST_BITS: Final = 28  # 32 MB


class BloomFilter:
    def __init__(self, entries: int) -> None:
        size = min((_BITS_PER_ENTRY * (entries + 1)).bit_length(), _MOST_BITS)
        self._shift = CHECKSUM_BITS - size
        self._bits = bytearray(2**size // 8)

    def add(self, checksums: NDArray[np.int64]) -> None:
        places = checksums >> self._shift
        masks = np.left_shift(1, places & 7).astype(np.uint8)
        np.bitwise_or.at(np.frombuffer(self._bits, np.uint8), places >> 3, masks)

    def may_hold(self, checksum: int) -> bool:
        place = checksum >> self._shift
        return self._bits[place >> 3] >> (place & 7) & 1 == 1
