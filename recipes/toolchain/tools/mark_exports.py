"""Mark every export of a 64-bit Mach-O object as not to be dead-stripped: mark_exports.py IN OUT.

An app that finds a function only through dlsym has no reference to it, so a Release link would drop it.
No linker flag sets the mark, and the source attribute that does would need a patch to every function.
"""

import struct
import sys
from pathlib import Path

HEADER = struct.Struct("<8I")
SYMBOL = struct.Struct("<IBBHQ")
MH_MAGIC_64 = 0xFEEDFACF
MH_OBJECT = 1
LC_SYMTAB = 2
N_EXT = 0x01
N_SECT = 0x0E
N_NO_DEAD_STRIP = 0x20


def mark_exports(image: bytearray) -> None:
    magic, _, _, file_type, command_count, *_ = HEADER.unpack_from(image)
    if (magic, file_type) != (MH_MAGIC_64, MH_OBJECT):
        raise SystemExit("error: not a 64-bit Mach-O object")
    offset = HEADER.size
    for _ in range(command_count):
        command, size = struct.unpack_from("<II", image, offset)
        if command == LC_SYMTAB:
            table_offset, symbol_count = struct.unpack_from("<II", image, offset + 8)
            for entry_offset in range(table_offset, table_offset + symbol_count * SYMBOL.size, SYMBOL.size):
                name, flags, section, description, value = SYMBOL.unpack_from(image, entry_offset)
                if flags == N_SECT | N_EXT:
                    SYMBOL.pack_into(
                        image, entry_offset, name, flags, section, description | N_NO_DEAD_STRIP, value
                    )
        offset += size


if __name__ == "__main__":
    contents = bytearray(Path(sys.argv[1]).read_bytes())
    mark_exports(contents)
    Path(sys.argv[2]).write_bytes(contents)
