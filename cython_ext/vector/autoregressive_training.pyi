from cython_ext.vector.autoregressive import AutoregressiveKernel
from cython_ext.vector.packed_rows import PackedRows

class ProximalAdaGrad:
    def __init__(self, network: AutoregressiveKernel) -> None: ...
    def update_average(
        self, averaged: AutoregressiveKernel, decay: float, outward_scale: float, min_direct_weight: float
    ) -> None: ...
    def run_epoch(
        self, rows: PackedRows, direct_rule: dict[str, float], hidden_rule: dict[str, float], dropout: float, seed: int
    ) -> None: ...
