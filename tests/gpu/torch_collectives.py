"""One rank of the gpu rig: checks torch.distributed over NCCL.

Usage: torch_collectives.py MEETING-FILE RANK RANKS
"""
import datetime
import sys

import torch
import torch.distributed as dist


def data_of(rank, count):
    """Whole numbers small enough for bfloat16 to add exactly."""
    numbers = (torch.arange(count, device="cuda") * 7 + rank * 13) % 61
    return numbers.to(torch.bfloat16)


def check_collectives(rank, ranks, count, group=None):
    everyones = [data_of(owner, count) for owner in range(ranks)]

    total = everyones[rank].clone()
    dist.all_reduce(total, group=group)
    assert torch.equal(total, sum(everyones)), f"all_reduce of {count}"

    gathered = [torch.zeros_like(total) for _ in range(ranks)]
    dist.all_gather(gathered, everyones[rank], group=group)
    assert all(map(torch.equal, gathered, everyones)), f"all_gather of {count}"

    copy = everyones[rank].clone()
    dist.broadcast(copy, src=0, group=group)
    assert torch.equal(copy, everyones[0]), f"broadcast of {count}"


def main():
    meeting, rank, ranks = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    torch.cuda.set_device(0)
    dist.init_process_group("nccl", init_method=f"file://{meeting}",
                            rank=rank, world_size=ranks,
                            timeout=datetime.timedelta(minutes=2))
    for count in (1, 4097, 3_000_001):
        check_collectives(rank, ranks, count)
    # A second communicator beside the first, as vLLM makes.
    check_collectives(rank, ranks, 4097, dist.new_group(list(range(ranks))))
    dist.destroy_process_group()


main()
