from pathlib import Path

import torch
from digits import HELD_OUT, LABELS, PIXELS, check_learnt, record
from torch import nn


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Dropout(0.1), nn.Flatten())
        self.head = nn.Linear(8 * 6 * 6, 10)

    def forward(self, pixels):
        return self.head(self.features(pixels.reshape(-1, 1, 8, 8)))


class Named(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, pixels, top, *, bias):
        logits = self.network(pixels) + bias
        return {"logits": logits, "best": logits.topk(top).indices}


class Scripted(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, pixels, top: int = 1):
        logits = self.network(pixels)
        return logits, logits.topk(top).indices


class Bag(nn.Module):
    """Takes any number of tokens."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(17, 4)

    def forward(self, ids, mask):
        return (self.table(ids) * mask.unsqueeze(-1)).sum(1)


def path(folder, name):
    Path(folder).mkdir()
    return f"{folder}/{name}"


torch.manual_seed(0)
network, x = Network(), torch.from_numpy(HELD_OUT)
optimiser = torch.optim.Adam(network.parameters(), 0.02)
for _ in range(60):
    optimiser.zero_grad()
    nn.functional.cross_entropy(network(torch.from_numpy(PIXELS)), torch.from_numpy(LABELS)).backward()
    optimiser.step()
network.eval().requires_grad_(False)
check_learnt(network(x).numpy())

rows, bias = {0: torch.export.Dim("rows")}, torch.rand(len(x), 10)
shapes = {"pixels": rows, "top": None, "bias": rows}
program = torch.export.export(Named(network), (x[:2], 3), {"bias": bias[:2]}, dynamic_shapes=shapes)
torch.export.save(program, path("exported", "digits.pt2"))
record("exported", {"pixels": x, "bias": bias}, Named(network)(x, 3, bias=bias))

torch.jit.trace(network, x[:1]).save(path("traced", "digits.pt"))
record("traced", {"pixels": x}, {"output": network(x)})

bag, ids = Bag().requires_grad_(False), (x * 16).long()
torch.jit.trace(bag, (ids[:1, :5], ids[:1, :5] > 0)).save(path("traced-sequences", "bag.pt"))
record("traced-sequences", {"ids": ids, "mask": ids > 0}, {"output": bag(ids, ids > 0)})

torch.jit.script(Scripted(network)).save(path("scripted", "digits.torchscript"))
logits, best = Scripted(network)(x, 2)
record("scripted", {"pixels": x, "top": [2]}, {"output_0": logits, "output_1": best})

torch.save(network.state_dict(), path("checkpoint", "weights.pth"))
