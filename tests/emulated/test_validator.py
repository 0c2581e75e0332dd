"""Each rule of the Core ML validator, on a model that violates only that rule.

A violation's text is a value in the JSON report, so the tests match it. None means that the model is valid.
"""

import json
import subprocess

import pytest

from tflite_forge.emulator import session

pytestmark = pytest.mark.real("emulator")

VALIDATION_SCRIPT = """
import json, sys
from coremltools.proto import Model_pb2
from google.protobuf import text_format
from inside.errors import InvalidModelError
from inside.validator import validate_model

def find_violation(model_text):
    try:
        validate_model(text_format.Parse(model_text, Model_pb2.Model()))
    except InvalidModelError as error:
        return str(error)

print(json.dumps(list(map(find_violation, json.load(sys.stdin)))))
"""
MODEL_TEMPLATE = """specificationVersion: 4
description {
  input { name: "x" type { multiArrayType { shape: [1, 1, 2, 2] } } }
  output { name: "y" type { multiArrayType { shape: [1, 1, 2, 2] } } }
}
neuralNetwork { arrayInputShapeMapping: EXACT_ARRAY_MAPPING
  layers { name: "tested" input: "x" output: "y" LAYER } }
"""
CONVOLUTION_LAYER = (
    "convolution { outputChannels: 1 kernelChannels: 1 kernelSize: [1, 1] valid {} "
    "weights { floatValue: 1 } hasBias: true bias { floatValue: 0 } }"
)
VALID_MODEL = MODEL_TEMPLATE.replace("LAYER", CONVOLUTION_LAYER)
VIOLATIONS_BY_LAYER = {
    "": "has no type",
    "activation {}": "nonlinearity of layer tested is not set",
    "concat {}": "has 1 inputs",
    "innerProduct { inputChannels: 4 outputChannels: 1 weights { floatValue: 1 } }": "needs 4 values",
    "padding {}": "padding type of layer tested is not set",
    "padding { constant {} paddingAmounts { borderAmounts {} } }": "must pad two axes",
    "pooling { globalPooling: true }": "padding type of layer tested is not set",
    "pooling { globalPooling: true valid {} }": None,
    "reshape { targetShape: [1, 2, 2] }": "does not take rank 4",
    "resizeBilinear { targetSize: 2 }": "must have 2 axes",
    'input: "x" softmax {}': "has 2 inputs",
    'output: "z" softmax {}': "has 2 outputs",
}
VIOLATIONS_BY_REPLACEMENT = {
    ("valid {}", "same {}"): None,
    ("valid {}", ""): "padding type of layer tested is not set",
    ("kernelSize: [1, 1]", ""): "9 values in its weights",
    ("bias { floatValue: 0 }", ""): "1 values in its bias",
    ("bias { floatValue: 0 }", 'bias { float16Value: "ab" }'): "differ in precision",
    ("specificationVersion: 4", "specificationVersion: 3"): "does not have the exact mapping",
    ("arrayInputShapeMapping: EXACT_ARRAY_MAPPING", ""): "input x has rank 4",
    ("[1, 1, 2, 2]", "[1, 2, 2]"): "does not take rank 3",
    ('input: "x"', 'input: "w"'): "nothing makes the input",
    ('output: "y"', 'output: "x"'): "writes over another's output",
    ('output: "y"', 'output: "z"'): "no layer makes its output y",
}


def find_violations(toolchain, model_texts):
    """Validate each model under the toolchain's Python, which is the one that can import Apple's schema."""
    source = session.load_emulator_sources()["coreml_python"]
    python_path = f"{session.PACKAGE_DIRECTORY}:{toolchain.unpack_source('coreml_python', source)}"
    command = [toolchain.prefix / "bin/python3", "-s", "-B", "-c", VALIDATION_SCRIPT]
    output = subprocess.check_output(
        command, input=json.dumps(model_texts), env={"PYTHONPATH": python_path}, text=True
    )
    return json.loads(output)


def test_each_rule_reports_a_distinct_violation(toolchain):
    expected_violations = {}
    for layer, violation in VIOLATIONS_BY_LAYER.items():
        expected_violations[MODEL_TEMPLATE.replace("LAYER", layer)] = violation
    for (old_text, new_text), violation in VIOLATIONS_BY_REPLACEMENT.items():
        expected_violations[VALID_MODEL.replace(old_text, new_text)] = violation
    actual_violations = find_violations(toolchain, list(expected_violations))
    for (model_text, expected), actual in zip(expected_violations.items(), actual_violations, strict=True):
        if expected is None:
            assert actual is None, model_text
        else:
            assert expected in (actual or ""), model_text
