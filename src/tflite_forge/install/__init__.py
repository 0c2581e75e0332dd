"""Adding a release's libraries to a user's project, and removing them.

Other packages import only this module.
"""

from tflite_forge.install.installer import InstallRequest, install_release
from tflite_forge.install.report import InstallResult
from tflite_forge.install.uninstaller import uninstall_release

__all__ = ["InstallRequest", "InstallResult", "install_release", "uninstall_release"]
