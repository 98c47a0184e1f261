"""Fit a small network to a noisy sine wave, with each rank holding its own share of the data."""

import os

import psutil
import torch
import torch.distributed as dist
from torch import nn


def interface_of(ip):
    interfaces = psutil.net_if_addrs().items()
    return next(name for name, found in interfaces if any(each.address == ip for each in found))


# Gloo guesses its address from the host's name, which often resolves to loopback.
own_ip = os.environ["SKYPILOT_NODE_IPS"].split()[int(os.environ["SKYPILOT_NODE_RANK"])]
os.environ.setdefault("GLOO_SOCKET_IFNAME", interface_of(own_ip))
dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()

torch.manual_seed(rank)
# Each rank sees one stretch of the curve, so none could learn the whole of it alone.
x = (rank + torch.rand(256, 1)) / ranks * 6 - 3
y = torch.sin(x) + 0.05 * torch.randn_like(x)

network = nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 1))
model = nn.parallel.DistributedDataParallel(network)
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
for step in range(1, 301):
    loss = nn.functional.mse_loss(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 100 == 0:
        print(f"step {step}: loss {loss.item():.4f}")

with torch.no_grad():
    everywhere = torch.linspace(-3, 3, 200).unsqueeze(1)
    error = nn.functional.mse_loss(network(everywhere), torch.sin(everywhere))
print(f"error over the whole curve: {error.item():.6f}")
dist.destroy_process_group()
