"""indzoo's losses in a network and a training loop that know nothing else of indzoo."""

import torch
from torch import nn
from torch.nn import functional as F

from indzoo.losses import CannyEdgeL1, KernelCorrelation

torch.manual_seed(0)
denoiser = nn.Sequential(nn.Conv2d(1, 16, 5, padding=2), nn.ReLU(), nn.Conv2d(16, 1, 5, padding=2))
optimizer = torch.optim.Adam(denoiser.parameters(), 3e-3)
edge_loss, kernel_loss = CannyEdgeL1(edge_weight=0.3), KernelCorrelation(alpha=1e-4, beta=1e-6)

for step in range(201):
    clean = F.interpolate(torch.rand(8, 1, 4, 4), scale_factor=8)  # NCHW in [0, 1]
    noisy = clean + 0.1 * torch.randn_like(clean)
    loss = edge_loss(noisy + denoiser(noisy - 0.5), clean) + kernel_loss([denoiser[0]])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 100 == 0:
        print(f"{loss.item():.4f}")
