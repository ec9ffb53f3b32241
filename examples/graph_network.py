"""Trains a two-layer graph network that learns which edges to trust, twice, to the same bits.

python examples/graph_network.py [cpu | cuda]
"""

import sys

import torch
from torch import Tensor, nn

import pysparsemm as psm
from pysparsemm.torch import spmm

NODES, EDGES, CLASSES, FEATURES, HIDDEN = 2000, 20_000, 4, 16, 32


class Network(nn.Module):
    def __init__(self, graph: psm.SparseMatrix) -> None:
        super().__init__()
        self.graph = graph
        self.trust = nn.Parameter(torch.zeros(graph.nnz))  # In the order of the edge list.
        self.first, self.second = nn.Linear(FEATURES, HIDDEN), nn.Linear(HIDDEN, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        weights = self.trust.sigmoid()
        x = spmm(self.graph, self.first(x), weights, reduce="mean").relu()
        return spmm(self.graph, self.second(x), weights, reduce="mean")


def train(device: str) -> list[Tensor]:
    torch.manual_seed(0)
    labels = torch.arange(NODES) % CLASSES
    features = torch.randn(CLASSES, FEATURES)[labels] + torch.randn(NODES, FEATURES)
    # Half of the edges join nodes of one class, and the others are noise.
    edges = torch.randint(NODES, (EDGES, 2))
    edges[::2, 1] += labels[edges[::2, 0]] - labels[edges[::2, 1]]
    alike = (labels[edges[:, 0]] == labels[edges[:, 1]]).to(device)
    graph = psm.SparseMatrix.from_coo(edges, torch.ones(EDGES), (NODES, NODES), device=device)

    network, features, labels = Network(graph).to(device), features.to(device), labels.to(device)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.05)
    for _ in range(60):
        optimizer.zero_grad()
        scores = network(features)
        nn.functional.cross_entropy(scores, labels).backward()
        optimizer.step()
    weights = network.trust.detach().sigmoid()
    print(
        f"accuracy {(scores.argmax(1) == labels).float().mean():.2f}, mean edge weight "
        f"{weights[alike].mean():.2f} within a class and {weights[~alike].mean():.2f} across"
    )
    return list(network.parameters())


def main() -> None:
    device = sys.argv[1] if len(sys.argv) > 1 else "cpu"
    if not all(torch.equal(*pair) for pair in zip(train(device), train(device), strict=True)):
        raise SystemExit("the two runs differ")
    print("identical weights after two runs")


if __name__ == "__main__":
    main()
