"""Time a public model in transformers: MiniLM on the sentence given, or else OWL-ViT on a frame."""

import json
import statistics
import sys
import time
import timeit
from typing import Any

import numpy as np
import torch
import transformers


def main(sentence: str = "") -> None:
    inputs: dict[str, Any]
    if sentence:
        torch.set_num_threads(1)
        class_names = "AutoTokenizer", "AutoModel"
        model_name = "sentence-transformers/paraphrase-MiniLM-L3-v2"
        inputs = {"text": sentence}
    else:
        class_names = "OwlViTProcessor", "OwlViTForObjectDetection"
        model_name = "google/owlvit-base-patch32"
        inputs = {"text": [["a sponge", "a plate"]], "images": np.zeros((84, 84, 3), np.uint8)}
    processor, model = (
        getattr(transformers, name).from_pretrained(model_name, local_files_only=True)
        for name in class_names
    )

    def run_inference() -> None:
        with torch.inference_mode():
            model(**processor(**inputs, return_tensors="pt"))

    run_inference()
    first_result_time_s = time.time()
    median_s = statistics.median(timeit.repeat(run_inference, number=1, repeat=15))
    print(json.dumps({"first_result_time_s": first_result_time_s, "median_s": median_s}))


if __name__ == "__main__":
    main(*sys.argv[1:])
