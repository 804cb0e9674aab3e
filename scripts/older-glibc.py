"""Makes x86-64 libraries that were linked against a later glibc load with this machine's.

    python3 scripts/older-glibc.py LIBRARY...

Only their references to glibc change: each now asks for the function's first version. That will do
for the few that ROCm needs: `fmod`, the terminal speeds, and the C23 forms of `strtol` and `scanf`,
which add only binary literals. Any other new function makes the library fail to load.
"""

import os
import re
import struct
import sys
from pathlib import Path

SHT_DYNSYM = 11
SHT_GNU_VERNEED = 0x6FFFFFFE
SHT_GNU_VERSYM = 0x6FFFFFFF
VER_NDX_GLOBAL = 1
VER_FLG_WEAK = 2
C23_PREFIX = b"__isoc23_"


def version(name: bytes) -> list[int]:
    return [int(number) for number in re.findall(rb"\d+", name)]


def patch(elf: bytearray, glibc: list[int]) -> None:
    table, count = struct.unpack_from("<Q12xH", elf, 40)
    # Each has a type, an offset, a size, a link to its strings and a count.
    sections = [struct.unpack_from("<4xI16xQQII", elf, table + 64 * i) for i in range(count)]
    by_type = {section[0]: section[1:] for section in sections}
    need, _, link, needs = by_type[SHT_GNU_VERNEED]
    strings = sections[link][1]

    def text(offset: int) -> bytes:
        return bytes(elf[strings + offset : elf.index(0, strings + offset)])

    too_new = set()
    for _ in range(needs):
        entries, first, next_need = struct.unpack_from("<2xH4xII", elf, need)
        entry = need + first
        for _ in range(entries):
            index, name, next_entry = struct.unpack_from("<6xHII", elf, entry)
            if text(name).startswith(b"GLIBC_2") and version(text(name)) > glibc:
                too_new.add(index)
                struct.pack_into("<H", elf, entry + 4, VER_FLG_WEAK)
            entry += next_entry
        need += next_need

    symbols, size, _, _ = by_type[SHT_DYNSYM]
    versions = by_type[SHT_GNU_VERSYM][0]
    for i in range(size // 24):
        if struct.unpack_from("<H", elf, versions + 2 * i)[0] in too_new:
            struct.pack_into("<H", elf, versions + 2 * i, VER_NDX_GLOBAL)
            (name,) = struct.unpack_from("<I", elf, symbols + 24 * i)
            if text(name).startswith(C23_PREFIX):
                struct.pack_into("<I", elf, symbols + 24 * i, name + len(C23_PREFIX))


def main() -> None:
    glibc = version((os.confstr("CS_GNU_LIBC_VERSION") or "").encode())
    for library in map(Path, sys.argv[1:]):
        elf = bytearray(library.read_bytes())
        patch(elf, glibc)
        library.write_bytes(elf)


if __name__ == "__main__":
    main()
