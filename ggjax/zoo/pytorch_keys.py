"""Where the field's PyTorch checkpoints keep each of our layers.

A rule is a pattern for our layer's path, then the keys of its linear map and of its batch norm. Other layouts of the
same network follow after `|`.
"""

_FC = (r"head/fc(\d)", r"fc\1", r"bn\1"), ("head/out", "fc3", "")
_LINEAR = (
    ("head/fc1", "linear1|linear1.0", "bn6|linear1.1"),
    ("head/fc2", "linear2|linear2.0", "bn7|linear2.1"),
    ("head/out", "linear3", ""),
)
_CURVE_MAPS = {
    "gate": "curvegrouping.att",
    "weight": "curveaggregation.line_conv_att",
    "along_key": "curveaggregation.conva",
    "across_key": "curveaggregation.convb",
    "query": "curveaggregation.convc",
    "along_value": "curveaggregation.convn",
    "across_value": "curveaggregation.convl",
}
_XCONV_MAPS = {
    "dense": "dense.linear",
    "lift1": "x_conv.dense1.linear",
    "lift2": "x_conv.dense2.linear",
    "mix0": "x_conv.x_trans.0.f.conv",
    "mix1": "x_conv.x_trans.1.linear",
    "mix2": "x_conv.x_trans.2.linear",
    "depthwise": "x_conv.end_conv.f.conv.0",
    "pointwise": "x_conv.end_conv.f.conv.1",
}
_XCONVS = list(enumerate(("pcnn1", "pcnn2.0", "pcnn2.1", "pcnn2.2", "pcnn2.3")))


def _pair(pattern: str, container: str) -> tuple[str, str, str]:
    return pattern, f"{container}.0", f"{container}.1"


RULES: dict[str, tuple[tuple[str, str, str], ...]] = {
    "pointnet": (
        (r"(f?stn)/conv(\d)", r"feat.\1.conv\2", r"feat.\1.bn\2"),
        (r"(f?stn)/fc1", r"feat.\1.fc1", r"feat.\1.bn4"),
        (r"(f?stn)/fc2", r"feat.\1.fc2", r"feat.\1.bn5"),
        (r"(f?stn)/out", r"feat.\1.fc3", ""),
        (r"conv(\d)", r"feat.conv\1", r"feat.bn\1"),
        *_FC,
    ),
    "pointnet2": (
        (r"(sa\d)/scale(\d)_(\d)", r"\1.conv_blocks.\2.\3", r"\1.bn_blocks.\2.\3"),
        (r"whole(\d)", r"sa3.mlp_convs.\1", r"sa3.mlp_bns.\1"),
        *_FC,
    ),
    "dgcnn": ((r"conv(\d)(?:/edge)?", r"conv\1.0", r"conv\1.1|bn\1"), *_LINEAR),
    "curvenet": (
        _pair("stem", "lpfa.mlp.0"),
        _pair(r"(cic\d\d)/(conv\d|shortcut)", r"\1.\2"),
        _pair(r"(cic\d\d)/local/position", r"\1.lpfa.xyz2feature"),
        _pair(r"(cic\d\d)/local/edge", r"\1.lpfa.mlp.0"),
        _pair(r"(cic\d\d)/curves/(agent|momentum)", r"\1.curvegrouping.walk.\2_mlp"),
        _pair(r"(cic\d\d)/curves/merge", r"\1.curveaggregation.convd"),
        *((rf"(cic\d\d)/curves/{ours}", rf"\1.{theirs}", "") for ours, theirs in _CURVE_MAPS.items()),
        _pair("conv0", "conv0"),
        ("head/fc1", "conv1", "bn1"),
        ("head/out", "conv2", ""),
    ),
    "pct": (
        (r"conv(\d)", r"conv\1", r"bn\1"),
        (r"local(\d)/conv(\d)", r"gather_local_\1.conv\2", r"gather_local_\1.bn\2"),
        (r"embed(\d)", r"pt_last.conv\1", r"pt_last.bn\1"),
        (r"(sa\d)/query", r"pt_last.\1.k_conv|pt_last.\1.q_conv", ""),
        (r"(sa\d)/value", r"pt_last.\1.v_conv", ""),
        (r"(sa\d)/offset", r"pt_last.\1.trans_conv", r"pt_last.\1.after_norm"),
        _pair("fuse0", "conv_fuse"),
        *_LINEAR,
    ),
    "pointcnn": (
        *((f"xconv{i}/{ours}", f"{at}.pointcnn.{key}", "") for i, at in _XCONVS for ours, key in _XCONV_MAPS.items()),
        *((f"xconv{i}", "", f"{at}.pointcnn.x_conv.end_conv.f.bn") for i, at in _XCONVS),
        (r"fc(\d)", r"fcn.\1.linear", ""),
        ("out", "fcn.2.linear", ""),
    ),
    "punet": (
        (r"sa(\d)/scale0_(\d)", r"SA_modules.\1.mlps.0.layer\2.conv", ""),
        *((f"up{i + 1}", f"FP_Modules.{i}.mlp.layer0.conv", "") for i in range(3)),
        (r"branch(\d+)_(\d)", r"FC_Modules.\1.layer\2.conv", ""),
        (r"decode(\d)", r"pcd_layer.\1.layer0.conv", ""),
    ),
    "advpc_autoencoder": (
        _pair(r"encode(\d)", r"encoder.conv_layers.\1"),
        (r"decode(\d)", r"decoder.fc_layers.\1", ""),
    ),
}

OFFSET_FIRST = r"sa\d/scale0_0"
"""PU-Net's layers that read [offset, features], where ours read [features, offset]."""
