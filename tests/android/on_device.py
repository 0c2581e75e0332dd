"""Runs the test models on the adb device to which .ci/android/check has pushed the driver."""

import tempfile
from pathlib import Path

from tests.executed.driver import Driver
from tests.executed.reference import assert_model_matches
from tests.support import models

ADB_SCRIPT = """
adb shell 'cd /data/local/tmp && rm -rf run && mkdir run' >&2
adb push model.tflite in* /data/local/tmp/run/ >&2
adb shell "cd /data/local/tmp/run && chmod 755 ../driver && LD_LIBRARY_PATH=.. ../driver $* >printed 2>stderr"
adb pull /data/local/tmp/run/. . >&2
"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        driver = Driver(["sh", "-ec", ADB_SCRIPT, "sh"], {}, Path(directory))
        for name in models.TEST_MODEL_NAMES:
            print(name, flush=True)
            outputs, expected_outputs, _ = driver.run_model(models.read_model_bytes(name), 2)
            assert_model_matches(name, outputs, expected_outputs)
