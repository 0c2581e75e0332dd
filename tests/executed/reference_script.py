"""A server for a Python that has ai-edge-litert. It reads one JSON request per line until end of input.

Each request runs in a separate child process, because some resizes crash LiteRT.
"""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tflite_forge_runtime.placement import Probe

INDEX_LIMIT = 100


def generate_input(generator, dtype, shape):
    if dtype.kind == "f":
        return generator.uniform(-1, 1, shape).astype(dtype)
    if dtype.itemsize >= 4:  # Tokens and indices.
        return generator.integers(0, INDEX_LIMIT, shape).astype(dtype)
    return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, endpoint=True).astype(dtype)


def handle_request(model, result, shape, signature, resize_first, resolver):
    interpreter = Interpreter(model, experimental_op_resolver_type=OpResolverType[resolver])
    generator = np.random.default_rng(0)
    if signature:
        runner = interpreter.get_signature_runner(signature)
        details = sorted(runner.get_input_details().items())
        named_inputs = {
            name: generate_input(generator, np.dtype(detail["dtype"]), detail["shape"])
            for name, detail in details
        }
        inputs = list(named_inputs.values())
        outputs = [value for _, value in sorted(runner(**named_inputs).items())]
    else:
        if shape and not resize_first:
            interpreter.allocate_tensors()
        if shape:
            interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], shape)
        interpreter.allocate_tensors()
        details = interpreter.get_input_details()
        if Path(result).exists():  # The client saved the inputs in this file.
            inputs = list(np.load(result).values())
        else:
            inputs = [
                generate_input(generator, np.dtype(detail["dtype"]), detail["shape"]) for detail in details
            ]
        for detail, values in zip(details, inputs, strict=True):
            interpreter.set_tensor(detail["index"], values)
        interpreter.invoke()
        outputs = [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]
    probe = Probe()
    if not shape and not signature:
        interpreter._interpreter.ModifyGraphWithDelegate(probe.address)
    placement = probe.read_graphs()[0]
    undelegated_counts = []
    if placement:
        undelegated_counts.append(placement.total - sum(placement.delegated.values()))
    arrays = {f"in{index}": array for index, array in enumerate(inputs)}
    arrays |= {f"out{index}": array for index, array in enumerate(outputs)}
    np.savez(result, undelegated_counts=undelegated_counts, **arrays)


for line in sys.stdin:
    if not (child_pid := os.fork()):
        signal.alarm(120)
        try:
            handle_request(*json.loads(line))
        except (RuntimeError, ValueError):
            os._exit(2)
        os._exit(0)
    exit_code = os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1])
    print({0: "ran", 2: "refused"}.get(exit_code, "crashed"), flush=True)
