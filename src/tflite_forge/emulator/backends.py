"""The backends that `emulate --backends` accepts."""

from dataclasses import dataclass

from tflite_forge.platforms.delegates import CORE_ML, METAL, Delegate

CPU = "cpu"
METAL_FP16 = f"{METAL.name}:fp16"
CORE_ENTRY_SYMBOL = "TfLiteInterpreterCreate"


@dataclass(frozen=True)
class Backend:
    title: str
    delegate: Delegate | None = None
    allows_precision_loss: bool = False

    @property
    def entry_symbol(self) -> str:
        """The symbol that identifies the library that implements this backend."""
        return self.delegate.entry_symbol if self.delegate else CORE_ENTRY_SYMBOL


BACKENDS = {
    CPU: Backend("the CPU"),
    METAL.name: Backend(METAL.title, METAL),
    METAL_FP16: Backend(f"{METAL.title} with fp16", METAL, allows_precision_loss=True),
    CORE_ML.name: Backend(CORE_ML.title, CORE_ML),
}
