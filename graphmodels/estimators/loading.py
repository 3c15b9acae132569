"""Loading of estimators from model files, whose format `graphmodels.io.model_file` defines."""

import io
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

import graphmodels as gm
from cython_ext.runtime.resources import require_memory
from graphmodels.estimators.base import DensityEstimator
from graphmodels.estimators.model_validation import validate_model
from graphmodels.io.model_file import FITTED_ATTRIBUTES, FORMAT, MODEL_CODECS, VERSION
from graphmodels.io.records import RecordSerializer
from graphmodels.utils.checks import check_integer
from graphmodels.utils.compression import CODECS, open_decompressed
from graphmodels.utils.paths import PathLike

ZIP_SIGNATURE = b"PK\3\4"
CHUNK_BYTES = 2**24  # decompressed between checks of the memory limit


def _find_estimator_class(name: str) -> type[DensityEstimator] | None:
    candidate = getattr(gm, name) if name in dir(gm) else None
    return candidate if isinstance(candidate, type) and issubclass(candidate, DensityEstimator) else None


def _read_archive(path: Path) -> io.BytesIO:
    """Return the .npz archive. Older files have no outer compression, whatever their extension."""
    with open(path, "rb") as file:
        if file.read(len(ZIP_SIGNATURE)) == ZIP_SIGNATURE:
            require_memory(path.stat().st_size, f"Loading {path}")
            return io.BytesIO(ZIP_SIGNATURE + file.read())
    if path.suffix.lower() not in CODECS:
        raise ValueError("it is not a .npz archive")
    archive = io.BytesIO()
    with open_decompressed(path) as stream:
        while chunk := stream.read(CHUNK_BYTES):
            require_memory(archive.tell() + len(chunk), f"Loading {path}")
            archive.write(chunk)
    return archive


def load(path: PathLike) -> DensityEstimator:
    """Read a model file. Nothing in the file is run as code.

    Parameters
    ----------
    path : str or path-like
        A file that `DensityEstimator.save` or ``graphmodels fit`` wrote.

    Returns
    -------
    DensityEstimator
        The fitted estimator.

    Raises
    ------
    ValueError
        If the file is damaged, has a newer format version, or holds an inconsistent model.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import graphmodels as gm
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "model.gm")
    ...     gm.ChowLiuTree().fit([["a", "x"], ["b", "y"]]).save(path)
    ...     gm.load(path).states_
    {0: ['a', 'b'], 1: ['x', 'y']}
    """
    try:
        content = _read_archive(Path(path))
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)} is not a graphmodels model file ({error})") from None
    try:
        with zipfile.ZipFile(content) as archive:
            require_memory(sum(entry.file_size for entry in archive.infolist()), f"Loading {os.fspath(path)}")
            header = json.loads(_read_array(archive, "header.npy").tobytes())
            if header["format"] != FORMAT:
                raise ValueError(f"its format is {header['format']!r}")
            if check_integer("its version", header["version"], 1) <= VERSION:
                return _build_estimator(
                    header, {name.removesuffix(".npy"): _read_array(archive, name) for name in archive.namelist()}
                )
    except MemoryError:
        raise
    except Exception as error:  # damage can show as nearly any error, in zlib, JSON, NumPy or a constructor
        raise ValueError(f"{os.fspath(path)} is damaged, or is not a graphmodels model file ({error})") from error
    raise ValueError(
        f"{os.fspath(path)} was saved in format version {header['version']}, and this release reads up to {VERSION}: "
        "upgrade graphmodels-eda to a newer version"
    )


def _read_array(archive: zipfile.ZipFile, name: str) -> Any:
    # Reading the entire entry verifies its CRC before it is parsed.
    array = np.lib.format.read_array(io.BytesIO(archive.read(name)), allow_pickle=False)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _build_estimator(header: dict[str, Any], arrays: dict[str, Any]) -> DensityEstimator:
    serializer = RecordSerializer(MODEL_CODECS, arrays)
    cls = _find_estimator_class(header["estimator"])
    if cls is None:
        raise ValueError(f"there is no estimator {header['estimator']!r} in this release")
    model = cls(**{key: serializer.decode_record(value) for key, value in header["parameters"].items()})
    for key in header["fitted"].keys() & set(FITTED_ATTRIBUTES):
        setattr(model, key, serializer.decode_record(header["fitted"][key]))
    validate_model(model)
    return model
