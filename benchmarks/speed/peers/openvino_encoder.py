"""Time OpenVINO's loading of an encoder's ONNX file, and one frame on one thread, in ms."""

import json
import statistics
import sys
import time
import timeit

import numpy as np
import openvino


def main(onnx_path: str) -> None:
    core = openvino.Core()
    settings = {"INFERENCE_NUM_THREADS": 1, "PERFORMANCE_HINT": "LATENCY"}
    start_s = time.perf_counter()
    request = core.compile_model(onnx_path, "CPU", settings).create_infer_request()
    load_s = time.perf_counter() - start_s
    image = np.zeros((1, 84, 84, 3), np.uint8)
    frame_times_s = timeit.repeat(lambda: request.infer([image]), number=1, repeat=200)
    print(json.dumps({"load": 1000 * load_s, "frame": 1000 * statistics.median(frame_times_s)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
