"""One MoE layer of Granite through whole nodes in RTL, from tensors in memory to sums in memory.

    python examples/huggingface/granite_node.py [--layer N] [--tokens N] [--topology T]

It needs the `record` extra, and downloads the model, 2.7 GB.
"""

import argparse
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import torch
from torch.nn.functional import linear
from transformers import AutoModelForCausalLM, AutoTokenizer

import relayfab


def layer_at_work(name: str, layer: int, tokens: int) -> tuple[Any, list[np.ndarray]]:
    """Its experts; and their inputs, ids, gates and output, on a passage of Python's manual."""
    ids = AutoTokenizer.from_pretrained(name)(topics["execmodel"], return_tensors="pt")["input_ids"]
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, use_kernels=False)
    del model.model.layers[layer + 1 :]
    experts, seen = model.model.layers[layer].block_sparse_moe.experts, []
    experts.register_forward_hook(lambda _, inputs, output: seen.extend([*inputs, output]))
    model.model(ids[:, :tokens], use_cache=False)
    return experts, [each.numpy() for each in seen]


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", default="ibm-granite/granite-3.1-1b-a400m-instruct")
    parser.add_argument("--layer", type=int, default=12)
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--topology", default="ring:4")
    parser.add_argument("--simulator", default="verilator")
    options = parser.parse_args()
    experts, (x, ids, gates, original) = layer_at_work(options.model, options.layer, options.tokens)

    def expert(number: int, rows: np.ndarray) -> np.ndarray:
        """In FP64, so that no row depends on those beside it. An accelerator stores it as BF16."""
        inputs = torch.tensor(rows, dtype=torch.float64)
        gate, up = linear(inputs, experts.gate_up_proj[number].double()).chunk(2, dim=-1)
        outputs = linear(experts.act_fn(gate) * up, experts.down_proj[number].double())
        return outputs.bfloat16().float().numpy()

    workload = relayfab.Workload(ids, gates=gates, experts=experts.num_experts)
    run = {"activations": x, "expert": expert}
    reference = relayfab.simulate(workload, options.topology, **run).output
    rtl = relayfab.cosim(
        workload, options.topology, unit="node", simulator=options.simulator, corners=False, **run
    )
    print(rtl.verdict)
    if rtl.mismatches:
        raise SystemExit(str(rtl.details[0]))
    sums = rtl.simulation.output
    same = sums.view(np.uint32) == reference.view(np.uint32)
    error = np.linalg.norm(sums - original) / np.linalg.norm(original)
    print(f"{same.sum():,} of {same.size:,} sums have the bits that the relays' model gives")
    print(f"they are within {error:.2%} of the layer's own output in FP32, by the Euclidean norm")
    raise SystemExit(not same.all())


if __name__ == "__main__":
    main()
