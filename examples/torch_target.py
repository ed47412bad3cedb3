"""A PyTorch classifier as a target.

    MODEL_WEIGHTS=my_weights.pt ggjax attack --target=examples/torch_target.py:scores

Put your own module in place of `Classifier`. The file runs once, so the weights load once.
"""

import os

import numpy as np
import torch


class Classifier(torch.nn.Module):
    """A small PointNet that takes (batch, 3, n), as most PyTorch point-cloud models do."""

    def __init__(self, classes: int = 40) -> None:
        super().__init__()
        self.features = torch.nn.Sequential(torch.nn.Conv1d(3, 64, 1), torch.nn.BatchNorm1d(64), torch.nn.ReLU())
        self.head = torch.nn.Sequential(torch.nn.Dropout(0.4), torch.nn.Linear(64, classes))

    def forward(self, clouds: torch.Tensor) -> torch.Tensor:
        return self.head(self.features(clouds).amax(2))


device = "cuda" if torch.cuda.is_available() else "cpu"
model = Classifier()
model.load_state_dict(torch.load(os.environ["MODEL_WEIGHTS"], map_location="cpu", weights_only=True))
model.to(device).eval()  # Without eval(), dropout and batch norm answer the same cloud differently each time.


@torch.inference_mode()
def scores(clouds: np.ndarray) -> np.ndarray:
    """Clouds (b, n, 3), y up and in the unit sphere, to logits (b, classes)."""
    return model(torch.from_numpy(clouds).to(device).transpose(1, 2)).cpu().numpy()
