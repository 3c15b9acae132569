"""Model files: a NumPy .npz archive of plain arrays, one of which is a JSON description of the rest."""

import io
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from cython_ext.containers.scopes import Layout, Scopes
from graphmodels.data.domain import Domain
from graphmodels.data.schema import Schema
from graphmodels.distributions.autoregressive import AutoregressiveNetwork
from graphmodels.distributions.directed import Directed
from graphmodels.distributions.ensemble import Ensemble
from graphmodels.distributions.kikuchi import KikuchiField
from graphmodels.distributions.mixture import Mixture
from graphmodels.inference.factors import Factors
from graphmodels.inference.results import Estimate
from graphmodels.io.records import LABEL_CODECS, Codec, RecordSerializer
from graphmodels.structure.clique_graph import CliqueOrdering, CliqueTree
from graphmodels.structure.region_graph import RegionGraph
from graphmodels.utils.atomic import open_atomic
from graphmodels.utils.compression import CODECS
from graphmodels.utils.paths import PathLike

FORMAT = "graphmodels model"
# Increment it with any change that an older release would misread, and keep a sample file of each in the tests.
VERSION = 1
FITTED_ATTRIBUTES = (
    "schema_",
    "distribution_",
    "n_iter_",
    "converged_",
    "log_likelihoods_",
    "_summary",
    "missing_markers_",
)


def _create_attribute_codec(cls: type, *names: str, build: Callable[..., Any] | None = None) -> Codec:
    """Return a codec that stores the attributes `names` by position, so that they can be renamed."""
    return Codec(cls, lambda value: [getattr(value, name) for name in names], build or cls)


def _build_factors(layout: Layout, log_cells: Any) -> Factors:
    if log_cells.shape != (layout.cell_count,) or log_cells.dtype != float or not (log_cells < np.inf).all():
        raise ValueError("the tables do not match their scopes")
    return Factors(layout, log_cells)


def _build_kikuchi_field(
    factors: Factors, proposal: Factors, seed: int, regions: RegionGraph, normaliser: Any
) -> KikuchiField:
    field = KikuchiField(factors, proposal, seed, regions)
    if normaliser is not None:
        field.normaliser = Estimate(*normaliser)
    return field


def _decompose_kikuchi_field(field: KikuchiField) -> list[Any]:
    """Include the normaliser only if it has been computed, since that can take long."""
    normaliser = vars(field).get("normaliser")
    log_z = None if normaliser is None else [float(normaliser), normaliser.stderr]
    return [field.factors, field.proposal, field.seed, field.regions, log_z]


# The keys, and the order of each codec's parts, are part of the file format.
MODEL_CODECS = LABEL_CODECS | {
    "domain": _create_attribute_codec(Domain, "variables", "states"),
    "schema": _create_attribute_codec(Schema, "domain", "dtypes", "columns"),
    "layout": _create_attribute_codec(Layout, "cards", "starts", "variables"),
    "scopes": _create_attribute_codec(Scopes, "cards", "starts", "variables"),
    "factors": _create_attribute_codec(Factors, "layout", "log_cells", build=_build_factors),
    "clique tree": _create_attribute_codec(CliqueTree, "variables", "scopes", "separator_sizes", "parents"),
    "clique ordering": _create_attribute_codec(CliqueOrdering, "variables", "scopes", "separator_sizes"),
    "regions": _create_attribute_codec(RegionGraph, "variables", "scopes", "coefficients"),
    "directed": _create_attribute_codec(Directed, "factors", "structure", "ties"),
    "kikuchi": Codec(KikuchiField, _decompose_kikuchi_field, _build_kikuchi_field),
    "mixture": _create_attribute_codec(Mixture, "weights", "components"),
    "ordered network": Codec(
        AutoregressiveNetwork, lambda network: [network.to_arrays()], AutoregressiveNetwork.from_arrays
    ),
    "ensemble": _create_attribute_codec(Ensemble, "weights", "networks", "tractable_model", "scopes"),
}


def _simplify_parameter(value: Any) -> Any:
    """Convert a graph to its edges and other iterables to lists. A random generator is replaced by None."""
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None
    if hasattr(value, "edges"):
        return list(value.edges())
    if isinstance(value, Mapping):
        return {key: _simplify_parameter(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | range | tuple | set | frozenset):
        return [_simplify_parameter(item) for item in value]
    return value


def write_model(model: BaseEstimator, path: PathLike) -> None:
    """Write a fitted estimator atomically. `graphmodels.load` reads the file."""
    serializer = RecordSerializer(MODEL_CODECS)
    header = {
        "format": FORMAT,
        "version": VERSION,
        "estimator": type(model).__name__,
        "parameters": {
            key: serializer.encode_value(_simplify_parameter(value)) for key, value in model.get_params().items()
        },
        "fitted": {key: serializer.encode_value(vars(model)[key]) for key in FITTED_ATTRIBUTES if key in vars(model)},
    }
    arrays: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8), **serializer.arrays}
    with open_atomic(path, compress=Path(path).suffix.lower() in CODECS) as stream:  # it is already a .zip
        archive = io.BytesIO()  # zipfile seeks, which a compressor cannot
        np.savez_compressed(archive, **arrays)
        stream.write(archive.getbuffer())
