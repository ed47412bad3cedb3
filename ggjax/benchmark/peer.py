"""Calls a checkout of shikiw/SI-Adv, to time it. Its networks keep their random weights, which cost the same."""

import argparse
import collections.abc
import contextlib
import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from ggjax.benchmark.cases import QUERIES
from ggjax.errors import InputError

_MODULES = {"pointnet": "pointnet_cls", "pointnet2": "pointnet2_cls_msg"}
_NAMING_CUDA = ("dgcnn", "model_utils.walk", "model_utils.curvenet_util")


class _EnoughError(Exception):
    """Ends the peer's query loop, which has no budget."""


def _imported(name: str) -> Any:
    """One of the peer's modules."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"the peer's {name} does not load: {error}. It needs scikit-learn and Open3D") from error


class Peer:
    def __init__(self, checkout: Path, gpu: bool) -> None:
        if not (checkout / "model" / "classifier" / "curvenet.py").is_file():
            raise InputError(f"{checkout} is not a checkout of shikiw/SI-Adv")
        sys.path += [str(checkout), str(checkout / "model" / "classifier")]
        collections.Iterable = collections.abc.Iterable  # type: ignore[attr-defined]  # it predates Python 3.10
        self.device = torch.device("cuda" if gpu else "cpu")
        if not gpu:
            self._send_cuda_to_the_cpu()

    def case(self, name: str, clouds: np.ndarray) -> Callable[[], Any] | None:
        """The peer's form of one of our cases, or None if it has none for this batch."""
        points = torch.tensor(clouds, device=self.device)
        group, part = name.split("/")
        call: Callable[[], Any] | None
        if part in ("forward", "gradient", "training"):
            call = self._network(group, part, points.transpose(1, 2).contiguous())
        elif group == "query" or name == "attack/siadv":
            call = self._attack(part if group == "query" else None, points) if len(points) == 1 else None
        else:
            call = self._operation(name, points)
        if call is None or self.device.type == "cpu":
            return call

        def finished() -> None:
            call()
            torch.cuda.synchronize()

        return finished

    def _model(self, name: str) -> Any:
        return _imported(_MODULES.get(name, name)).get_model(40, normal_channel=False).to(self.device)

    def _network(self, name: str, part: str, points: torch.Tensor) -> Callable[[], Any]:
        model = self._model(name).train(part == "training").requires_grad_(part == "training")
        labels = torch.zeros(len(points), dtype=torch.long, device=self.device)
        if part == "forward":
            return torch.no_grad()(lambda: model(points))
        if part == "gradient":
            points.requires_grad_()
            return lambda: torch.autograd.grad(torch.nn.functional.cross_entropy(model(points), labels), points)
        optimizer = torch.optim.AdamW(model.parameters())

        def step() -> None:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(points), labels).backward()
            optimizer.step()

        return step

    def _operation(self, name: str, points: torch.Tensor) -> Callable[[], Any] | None:
        defense, grouping = (_imported(at) for at in ("baselines", "model_utils.pointnet2_util"))
        across, count = points.transpose(1, 2).contiguous(), points.shape[1]
        if name == "loss/distances":
            distances, other = _imported("utils.set_distance"), points.flip(1) + 0.01
            chamfer, hausdorff = distances.ChamferDistance(), distances.HausdorffDistance()
            points.requires_grad_()
            return lambda: torch.autograd.grad((chamfer(points, other) + hausdorff(points, other)).sum(), points)
        calls: dict[str, Callable[[], Any]] = {
            "defense/sor": lambda: sor(across),
            "defense/srs": lambda: srs(across),
            "defense/dupnet": lambda: upsampler(sor(across).transpose(1, 2)),
            "geometry/knn": lambda: _imported("dgcnn").knn(across, 20),
            "geometry/ball_query": lambda: grouping.query_ball_point(0.2, 32, points, points[:, ::2]),
            "geometry/farthest_points": lambda: grouping.farthest_point_sample(points, count // 2),
        }
        sor, srs = defense.SORDefense(npoint=count), defense.SRSDefense(count // 2)
        network = _imported("baselines.defense.DUP_Net.pu_net").PUNet
        upsampler = network(npoint=count, up_ratio=4).to(self.device).eval()
        return torch.no_grad()(calls[name]) if name in calls else None

    def _attack(self, target: str | None, points: torch.Tensor) -> Callable[[], Any]:
        """Its gradient attack, or `QUERIES` queries of its query attack on a target that is never fooled."""
        kind = _imported("attacks").PointCloudAttack
        kind.load_models = lambda _, model, name: model
        settings = argparse.Namespace(
            device=self.device, eps=0.07, normal=False, step_size=0.007, num_class=40, max_steps=50, top5_attack=False,
            transfer_attack_method=None if target else "ifgm_ours", query_attack_method="ours" if target else None,
            surrogate_model="pointnet_cls", target_model=target or "pointnet_cls", defense_method=None,
        )  # fmt: skip
        attack, asked = kind(settings), [0]
        victim, label = attack.classifier, torch.zeros(1, dtype=torch.long, device=self.device)
        attack.wb_classifier.requires_grad_(False)

        def never_fooled(cloud: torch.Tensor) -> torch.Tensor:
            asked[0] += 1
            if asked[0] > QUERIES:
                raise _EnoughError
            return victim(cloud) + 100 * torch.eye(1, 40, device=self.device)

        def run() -> None:
            asked[0] = 0
            with contextlib.suppress(_EnoughError):
                attack.run(torch.cat([points, attack.get_normal_vector(points)], -1), label)

        attack.classifier = never_fooled
        return run

    def _send_cuda_to_the_cpu(self) -> None:
        """The peer names CUDA throughout."""
        torch.Tensor.cuda = torch.nn.Module.cuda = lambda self: self  # type: ignore[assignment, method-assign, misc]
        torch.cuda.FloatTensor = torch.FloatTensor  # type: ignore[attr-defined, assignment, misc]
        on_cpu = SimpleNamespace(**vars(torch) | {"device": lambda _: self.device})
        for name in _NAMING_CUDA:
            vars(_imported(name))["torch"] = on_cpu
