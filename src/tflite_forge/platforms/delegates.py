"""The delegates that an app can create. `audit`, `diagnose`, `emulate` and `install` share this table."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Delegate:
    name: str
    """The name in flags and findings, as in `--metal` and `metal-missing`."""
    title: str
    entry_symbol: str
    subspec: str
    """The subspec of the pod TensorFlowLiteC, or an empty string if the delegate is not for iOS."""
    usage_patterns: Mapping[str, str]
    """By language, a regular expression for source code that creates or enables the delegate."""

    @property
    def framework(self) -> str:
        return f"TensorFlowLiteC{self.subspec}"


METAL = Delegate(
    name="metal",
    title="Metal",
    entry_symbol="TFLGpuDelegateCreate",
    subspec="Metal",
    usage_patterns={
        "dart": r"\bGpuDelegate\s*[(.]|\buseMetalDelegateForIOS\s*=\s*true",
        "swift": r"\bMetalDelegate\s*\(",
        "objective-c": r"TFLMetalDelegate|TFLGpuDelegateCreate",
        "csharp": r"new MetalDelegate\b|\.AddGpuDelegate\(",
    },
)
CORE_ML = Delegate(
    name="coreml",
    title="Core ML",
    entry_symbol="TfLiteCoreMlDelegateCreate",
    subspec="CoreML",
    usage_patterns={
        "dart": r"\bCoreMlDelegate\s*[(.]",
        "swift": r"\bCoreMLDelegate\s*\(",
        "objective-c": r"TFLCoreMLDelegate",
        "javascript": r"""['"]core-ml['"]""",
        "podfile": r"\$EnableCoreMLDelegate\s*=\s*true|\bpod\b.*(?:TensorFlowLite|LiteRT).*CoreML",
    },
)
GPU = Delegate(
    name="gpu",
    title="GPU",
    entry_symbol="TfLiteGpuDelegateV2Create",
    subspec="",
    usage_patterns={
        "dart": r"\bGpuDelegateV2\s*\(",
        "csharp": r"new GpuDelegateV2\b|\.AddGpuDelegate\(",
        "javascript": r"""['"]android-gpu['"]""",
    },
)
IOS_DELEGATES = (METAL, CORE_ML)
DELEGATES = (*IOS_DELEGATES, GPU)
