"""The outputs of the built Metal and Core ML delegates, compared with LiteRT's on the CPU."""

import pytest

from tests.emulated.harness import EmulatorHarness, create_reference_step
from tests.runtime import graphs
from tests.support import models
from tflite_forge.emulator.comparison import RunStatus
from tflite_forge.emulator.inside.protocol import Termination
from tflite_forge.emulator.session import Run, Step

pytestmark = pytest.mark.real("emulator")

SHAPE = (1, 3, 5, 4)


def create_tanh_model():
    return graphs.build_single_op_model("TANH", [graphs.Tensor(SHAPE)], [graphs.Tensor(SHAPE)])


@pytest.mark.parametrize("wait_type", ["passive", "active", "aggressive"])
def test_wait_type_finishes_without_leaks_or_an_autorelease_pool(emulator, write_model, wait_type):
    model = write_model(graphs.build_add_model(SHAPE))
    emulator.assert_outputs_match(
        model, "metal", [create_reference_step(model)] * 20, wait_type=wait_type, timeout=60
    )


def test_do_not_wait_finishes_without_leaks(emulator, write_model):
    model = write_model(graphs.build_add_model(SHAPE))
    step, _ = create_reference_step(model)
    ((outcome, _),) = emulator.execute_runs(Run(model, "metal", [step], wait_type="do-not-wait"))
    assert outcome.termination is Termination.FINISHED
    assert outcome.leaks == {}


def test_outputs_match_after_each_resize(emulator, write_model):
    model = write_model(create_tanh_model())
    references = [create_reference_step(model, (batch_size, 3, 5, 4)) for batch_size in (1, 2, 1, 3)]
    emulator.assert_outputs_match(model, "metal", references)


def test_bound_buffers_transfer_inputs_and_outputs(emulator, write_model):
    model = write_model(graphs.build_add_model(SHAPE))
    emulator.assert_outputs_match(model, "metal", [create_reference_step(model)] * 2, binds_buffers=True)


@pytest.mark.parametrize("wait_type", ["passive", "aggressive"])
def test_delegate_returns_an_error_without_a_gpu(emulator, write_model, wait_type):
    model = write_model(create_tanh_model())
    run = Run(model, "metal", [Step([])], wait_type=wait_type, variables={"GPU_NAME": ""})
    ((outcome, _),) = emulator.execute_runs(run)
    assert outcome.termination is Termination.REFUSED
    assert "no Metal device" in " ".join(outcome.log)


def test_outputs_match_for_each_signature(emulator, toolchain):
    model = models.get_tensorflow_model(toolchain, "multi_signatures")
    references = [create_reference_step(model, signature=name) for name in ("add", "sub", "add")]
    emulator.assert_outputs_match(model, "metal", references)


@pytest.mark.parametrize("operator_name", ["ADD", "CONCATENATION"])
def test_operator_that_consumes_both_outputs_of_a_split_is_not_removed(emulator, write_model, operator_name):
    model = write_model(graphs.build_split_join_model(operator_name))
    emulator.assert_outputs_match(model, "metal", [create_reference_step(model)])


def test_outputs_match_for_a_float_lstm(emulator, toolchain):
    model = models.get_tensorflow_model(toolchain, "lstm")
    emulator.assert_outputs_match(model, "metal", [create_reference_step(model)])


@pytest.mark.parametrize(("chip_key", "backend"), [("a9", "coreml"), ("a19", "metal")])
def test_earliest_and_latest_chips_run_a_real_model(ios_directory, chip_key, backend):
    model = models.get_mediapipe_model("face_detection_short_range")
    EmulatorHarness(ios_directory, chip_key).assert_outputs_match(
        model, backend, [create_reference_step(model)], thread_count=2
    )


@pytest.mark.parametrize(
    ("model_name", "backend"),
    [
        ("torch_classifier.q-dynamic8", "metal"),  # A depthwise convolution with a multiplier.
        ("torch_segmenter.q-dynamic8", "metal"),  # A MEAN that drops the last two axes.
        ("unet.int8", "metal"),  # A tensor between two elementwise operators that the CPU also reads.
        ("torch_classifier.q-dynamic8", "coreml"),  # Quantized weights.
        ("unrolled_rnn.float32", "coreml"),  # A FULLY_CONNECTED with no bias.
        ("super_resolution.float32", "coreml"),  # Five dimensions.
        ("yolo.float16", "coreml"),  # A float16 constant as an input.
    ],
)
def test_outputs_match_where_the_unpatched_delegates_are_incorrect(emulator, model_name, backend):
    model = models.get_model_path(model_name)
    emulator.assert_outputs_match(model, backend, [create_reference_step(model)], timeout=120)


@pytest.mark.parametrize("model_name", ["torch_classifier.signatures", "torch_encoder.float32"])
def test_coreml_2_does_not_delegate_batched_operators(ios_directory, model_name):
    results = EmulatorHarness(ios_directory, "a9").run_model(models.get_model_path(model_name), "coreml")
    assert [result.status for result in results] == [RunStatus.OK, RunStatus.OK]


@pytest.mark.parametrize(
    ("left_shape", "right_shape", "options", "delegated_count"),
    [
        ((1, 2, 12, 16), (1, 2, 16, 12), {}, 1),
        ((4, 12, 8), (4, 8, 12), {}, 1),
        ((2, 3, 12, 8), (2, 3, 8, 12), {}, 1),
        ((2, 12, 12), (2, 12, 12), {"AdjX": True}, 0),
        ((2, 12, 12), (2, 12, 12), {"AdjY": True}, 0),
        ((2, 12, 8), (1, 8, 12), {}, 0),
        ((12, 8), (8, 12), {}, 0),
    ],
)
def test_batch_matmul_on_metal_is_correct_or_not_delegated(
    emulator, write_model, left_shape, right_shape, options, delegated_count
):
    operands = [graphs.Tensor(left_shape), graphs.Tensor(right_shape)]
    product = graphs.Tensor((*left_shape[:-1], 12))
    model = write_model(
        graphs.build_single_op_model("BATCH_MATMUL", operands, [product], "BatchMatMulOptions", **options)
    )
    _, metal_result = emulator.run_model(model, "metal")
    assert metal_result.status is RunStatus.OK
    assert metal_result.delegated_ops == delegated_count
