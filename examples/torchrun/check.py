"""One checked all-reduce of 64 MiB. A job needs no code of its own to use the plugin."""
import torch  # type: ignore
import torch.distributed as dist  # type: ignore


def main() -> None:
    gpu = torch.device("cuda", 0)
    dist.init_process_group("nccl", device_id=gpu)
    rank, ranks = dist.get_rank(), dist.get_world_size()
    values = torch.full((16 << 20,), rank + 1.0, device=gpu)
    dist.all_reduce(values)
    wrong = int((values != ranks * (ranks + 1) / 2).sum())
    dist.destroy_process_group()
    print(f"rank {rank} of {ranks}: {wrong} wrong values")
    raise SystemExit(1 if wrong else 0)


if __name__ == "__main__":
    main()
