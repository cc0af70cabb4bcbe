"""A small distributed training loop. Usage: train.py FOLDER plain|marks|start [SIDECAR...]"""

import contextlib
import json
import sys
import time

import torch
import torch.distributed as dist

folder, mode, *sidecar = sys.argv[1:]
if mode == "plain":
    span, step = (lambda name: contextlib.nullcontext()), (lambda: None)
else:
    from gpu_native import phase, span, start, step

    if mode == "start":
        assert start(f"{folder}/recording", options=["--demo"], command=sidecar)
    phase("train")

dist.init_process_group("gloo")
rank = dist.get_rank()
layers = [torch.nn.Linear(64, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1)]
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
optimizers = [torch.optim.SGD(layer.parameters(), lr=0.01) for layer in layers[::2]]

ends, loads = [], []
for _ in range(12):
    with span("load"):
        before = time.monotonic()
        time.sleep(0.05 + 0.1 * rank)
        batch = torch.randn(256, 64)
        loads.append(time.monotonic() - before)
    with span("forward"):
        loss = (model(batch) - batch.sum(1, keepdim=True)).square().mean()
    with span("backward"):
        loss.backward()
    for optimizer in optimizers:
        optimizer.step()
        optimizer.zero_grad()
    step()
    ends.append(time.monotonic())

if rank == 0:
    with span("checkpoint"):
        torch.save(model.state_dict(), f"{folder}/model.pt")
with open(f"{folder}/{rank}.json", "w") as file:
    json.dump({"ends": ends, "loads": loads, "cpu": time.process_time()}, file)
dist.barrier()
dist.destroy_process_group()
