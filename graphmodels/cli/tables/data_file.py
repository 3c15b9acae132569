"""The input table of a command."""

import argparse
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import graphmodels as gm
from graphmodels.cli.tables.csv_tables import CsvTable, ReadOptions
from graphmodels.cli.tables.missing_markers import MissingMarkers
from graphmodels.cli.tables.typed_tables import TypedTable
from graphmodels.data.categorical import NotCategoricalError
from graphmodels.data.domain import Domain
from graphmodels.io.table_files import WORKBOOK_SUFFIXES, get_separator, is_csv, write_csv, write_table
from graphmodels.utils.checks import check_integer
from graphmodels.utils.compression import get_format_suffix
from graphmodels.utils.subcommands import print_message

MAX_NOTE_COUNT = 4  # a wide table could otherwise print one for each column


@contextmanager
def annotate_errors(path: Path) -> Iterator[None]:
    """Name the file in an error about its content."""
    try:
        yield
    except NotCategoricalError as error:
        name = shlex.quote(str(error.variable))
        raise ValueError(
            f"{path}: {error.finding}. Bin it first if it is a measurement, give --drop {name} if it is an identifier, "
            f"or --categorical {name} if each value is a state"
        ) from None
    except (ValueError, TypeError, gm.ConvergenceError) as error:
        raise ValueError(f"{path}: {error}") from None
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), error.filename or path) from None


def parse_markers(arguments: argparse.Namespace) -> list[str] | None:
    """Return the markers that --missing lists, or None without that option. A marker may contain a comma."""
    if not arguments.missing:
        return None
    return sorted({text.strip() for value in arguments.missing for text in [value, *value.split(",")]} - {""})


def _parse_options(arguments: argparse.Namespace, model_markers: list[str] | None) -> ReadOptions:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(arguments.separator, arguments.separator)
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise ValueError(f"--separator must be one character, tab or space, not {separator!r}")
    markers = parse_markers(arguments)
    return ReadOptions(
        header=arguments.header,
        separator=separator,
        skip_rows=check_integer("--skip-rows", arguments.skip_rows, 0, 2**31),
        encoding=arguments.encoding,
        markers=MissingMarkers(model_markers) if markers is None else MissingMarkers(markers, overrides_states=True),
        case=arguments.case,
        keep_empty_rows=arguments.keep_empty_rows,
        drop=arguments.drop,
    )


class DataFile:
    """A table file. `rows` are the input for `model`, or for a fit if `model` is None.

    `keep_all_rows` is for commands whose output has one row for each input row.
    """

    def __init__(
        self,
        path: Path,
        arguments: argparse.Namespace,
        model: gm.DensityEstimator | None = None,
        *,
        keep_all_rows: bool = False,
    ) -> None:
        options = _parse_options(arguments, getattr(model, "missing_markers_", None))
        domain = None if model is None else model.schema_.domain
        self.table: CsvTable | TypedTable
        self.rows: Any
        with annotate_errors(path):
            if get_format_suffix(path) in WORKBOOK_SUFFIXES:
                raise ValueError("this is a workbook; save its sheet as CSV")
            if is_csv(path):
                self.table = CsvTable.from_file(path, options, domain, keep_all_rows)
            else:
                self.table = TypedTable.from_file(path, options.markers)
            if domain:
                self.rows = self.table.encode_frame(domain)
            elif isinstance(self.table, CsvTable):
                self.rows = self.table.infer_frame(arguments.categorical)
            else:
                self.rows = self.table.select_training_rows(options.drop, arguments.categorical)
        notes = options.markers.get_notes() + (self.table.notes if isinstance(self.table, CsvTable) else [])
        for note in notes[:MAX_NOTE_COUNT]:
            print_message(f"{path}: note: {note}")

    def write_imputed(self, imputed: Any, domain: Domain, path: Path | None) -> None:
        """Write the whole table, with the missing values of `rows` taken from `imputed`."""
        if isinstance(self.table, TypedTable):
            write_table(self.table.fill_missing(self.rows, imputed, domain), path)
        elif is_csv(path):
            separator = get_separator(path, self.table.body.separator)
            write_csv(self.table.generate_imputed_csv(imputed, domain, separator), path)
        else:
            write_table(self.table.build_imputed_frame(imputed, domain), path)
