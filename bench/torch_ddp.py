"""One single-thread rank of PyTorch's DistributedDataParallel, over Gloo. Run by distributed.py.

    torch_ddp.py NET.prototxt N,C,H,W RENDEZVOUS_FILE RANK RANKS

Each line of stdin is a mode and a number of steps, the same for all ranks. Input is already in memory.
"""

import functools
import statistics
import sys
import timeit
from pathlib import Path
from typing import Any

import torch
from timing import WARM_UP_STEPS, Step
from torch_net import Trainer


def wrap_in_ddp(trainer: Trainer, compiled: bool) -> Any:
    module = torch.nn.Module()
    module.weights = torch.nn.ParameterList(trainer.parameters)
    module.forward = torch.compile(trainer.compute_loss, dynamic=False) if compiled else trainer.compute_loss
    return torch.nn.parallel.DistributedDataParallel(module, gradient_as_bucket_view=True, static_graph=True)


def main(net: str, shape: str, rendezvous_file: str, rank: str, ranks: str) -> None:
    @functools.cache
    def get_warm_step(mode: str) -> Step:
        trainer = Trainer(Path(net), tuple(map(int, shape.split(","))), channels_last=mode != "eager")
        trainer.compute_loss = wrap_in_ddp(trainer, mode == "compile")
        timeit.timeit(trainer.step, number=WARM_UP_STEPS)
        return trainer.step

    torch.set_flush_denormal(True)
    torch.set_num_threads(1)
    torch.distributed.init_process_group(
        "gloo", f"file://{rendezvous_file}", rank=int(rank), world_size=int(ranks)
    )
    for mode, steps in map(str.split, sys.stdin):
        print(
            1000 * statistics.median(timeit.repeat(get_warm_step(mode), repeat=int(steps), number=1)),
            flush=True,
        )
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
