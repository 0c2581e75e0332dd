"""The properties and symbols of a slice, which is a single architecture of a binary file."""

from dataclasses import dataclass, field, replace
from typing import Literal

from tflite_forge.binary.names import NameCollector, NameSet

Format = Literal["mach-o", "elf", "pe"]
Kind = Literal["object", "archive", "shared", "executable"]
SymbolStatus = Literal["exported", "hidden", "undefined", "absent"]

UNKNOWN_PLATFORM = "unknown"


@dataclass(frozen=True, kw_only=True, eq=False)
class SliceFacts:
    """The properties of a slice. Symbol names omit Mach-O's leading underscore, as `dlsym` expects."""

    format: Format
    kind: Kind
    arch: str
    """Apple's name in Mach-O (`arm64`, `x86_64`, `armv7`), or else `aarch64`, `x86_64`, `armv7` or `x86`."""
    platform: str
    """A platform such as `ios`, `ios-simulator`, `macos`, `linux`, `android` or `windows`, or `unknown`."""
    min_os: str = ""
    """The minimum OS version: the highest required glibc version on Linux, the NDK API level on Android."""
    exports: NameSet = field(default_factory=NameSet)
    """The symbols that `dlsym` finds in an image, or that linking an object or archive would export."""
    hidden: NameSet = field(default_factory=NameSet)
    """The symbols that are defined, but local or private."""
    undefined: NameSet = field(default_factory=NameSet)
    """The imported symbols."""
    weak_imports: NameSet = field(default_factory=NameSet)
    """The imports that may be missing at run time."""
    no_dead_strip: NameSet = field(default_factory=NameSet)
    """The exports of a Mach-O object that `-dead_strip` must keep."""
    needed: tuple[str, ...] = ()
    """The shared libraries that the slice depends on."""
    install_name: str = ""
    """Mach-O's install name, or ELF's soname."""
    run_paths: tuple[str, ...] = ()
    sdk: str = ""
    zippered: bool = False
    """Whether a macOS binary also supports Mac Catalyst."""
    import_versions: dict[str, str] = field(default_factory=dict)
    """The ELF symbol version of every versioned import, such as `GLIBC_2.27`, by symbol name."""
    load_alignment: int = 0
    """The smallest alignment of an ELF file's loaded segments."""
    relro_alignment: int | None = None
    """The largest page size at which RELRO protects no other data of its segment, or None if unlimited."""
    has_bitcode: bool = False
    has_executable_stack: bool = False
    bitcode_member_count: int = 0
    """The number of archive members that are LLVM bitcode. Their symbols are not read."""

    @property
    def is_static(self) -> bool:
        return self.kind in ("object", "archive")

    def is_alias_of(self, *filenames: str) -> bool:
        """Return whether the slice depends on any of `filenames`.

        If those libraries export the same functions as the slice, it only forwards to them.
        """
        return any(filename in self.needed for filename in filenames)

    def get_symbol_status(self, name: str) -> SymbolStatus:
        if name in self.exports:
            return "exported"
        if name in self.hidden:
            return "hidden"
        return "undefined" if name in self.undefined else "absent"


class SymbolCollector:
    """An accumulator for the symbols of a slice, from a single image or from all members of an archive."""

    def __init__(self) -> None:
        self.exports = NameCollector()
        self.hidden = NameCollector()
        self.undefined = NameCollector()
        self.weak_imports = NameCollector()
        self.no_dead_strip = NameCollector()

    def merge_into(self, facts: SliceFacts) -> SliceFacts:
        """Return a copy of `facts` with the collected symbols. A defined symbol is never an import."""
        exports = self.exports.build_set()
        hidden = self.hidden.build_set(exports)
        return replace(
            facts,
            exports=exports,
            hidden=hidden,
            undefined=self.undefined.build_set(exports, hidden),
            weak_imports=self.weak_imports.build_set(exports, hidden),
            no_dead_strip=self.no_dead_strip.build_set(),
        )
