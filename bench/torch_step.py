"""Times a Caffe net's training step in PyTorch. Run by compare.py with the peer's own interpreter.

    torch_step.py NET.prototxt N,C,H,W THREADS fp32|bf16 [REQUEST...]

Requests (see timing.serve_requests) come from stdin if none is given. Input is already in memory.
"""

import sys
from pathlib import Path

import torch
from timing import Step, serve_requests
from torch_net import Trainer


def main(net: str, shape: str, threads: str, precision: str, *requests: str) -> None:
    def create_step(mode: str) -> Step:
        trainer = Trainer(Path(net), tuple(map(int, shape.split(","))), channels_last=mode != "eager")
        if mode == "compile":
            trainer.compute_loss = torch.compile(trainer.compute_loss, dynamic=False)
        if precision == "bf16":
            trainer.compute_loss = torch.autocast("cpu", torch.bfloat16)(trainer.compute_loss)
        return trainer.step

    torch.set_flush_denormal(True)
    torch.set_num_threads(int(threads))
    serve_requests(create_step, requests or sys.stdin)


if __name__ == "__main__":
    main(*sys.argv[1:])
