"""Generate Android's stub libraries: stub_libraries.py TABLE API OUT_DIR COMPILER...

Writes one stub to OUT_DIR for each system library. A stub exports only the symbols in TABLE, so an import
with no evidence fails at link time. Also writes note.o, which records the API level.
"""

import subprocess
import sys
import tomllib
from pathlib import Path

NOTE = """.section .note.android.ident, "aR", %note
.balign 4
.long 8, 4, 1
.asciz "Android"
.long {}
"""


def main(table_file: str, api: str, output_path: str, *compiler: str) -> None:
    table = tomllib.loads(Path(table_file).read_text(encoding="utf-8-sig"))
    output_directory = Path(output_path)

    def assemble_source(text: str, output: str, *flags: str) -> None:
        command = [*compiler, "-w", "-xassembler", "-", *flags, "-o", str(output_directory / output)]
        subprocess.run(command, input=text, text=True, check=True)

    assemble_source(NOTE.format(api), "note.o", "-c")
    for name, library in table["libraries"].items():
        symbols = [
            import_name
            for group in table["imports"]
            if group["library"] == name
            for import_name in group["symbols"]
        ]
        script = output_directory / f"{name}.map"
        script.write_text(f"{library.get('version', '')} {{ global: *; }};")
        definitions = ""
        for symbol in symbols:
            symbol_type = "object" if symbol in library.get("variables", ()) else "function"
            definitions += f".globl {symbol}\n.type {symbol}, %{symbol_type}\n{symbol}: nop\n"
        assemble_source(
            definitions, f"{name}.so", "-shared", f"-Wl,-soname,{name}.so,--version-script={script}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
