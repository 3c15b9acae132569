"""`eda reproduce`: reruns a published table or figure, and prints it as Markdown."""

import argparse

import graphmodels as gm
from graphmodels.utils.figures import open_figure
from optimize.cli.output_paths import FIGURE_SIZE, check_experiment_outputs
from optimize.reproduction import catalogue
from optimize.reproduction.cells import format_markdown, plot_cells


def execute_command(arguments: argparse.Namespace) -> None:
    """Reproduce the named table, or list the names if there is none."""
    if arguments.table is None:
        for name, reproduction in catalogue.REPRODUCTIONS.items():
            print(f"{name:8} {reproduction.__doc__}")
        return
    name = catalogue.normalize_table_name(arguments.table)
    check_experiment_outputs(arguments, ())
    with open_figure(arguments.plot, FIGURE_SIZE) as figure:
        cells = catalogue.reproduce(
            name,
            arguments.runs,
            satlib=arguments.satlib,
            workers=arguments.workers,
            checkpoint=arguments.checkpoint,
            progress=not arguments.quiet,
        )
        if arguments.output:
            gm.write_table(cells, arguments.output)
        if figure:
            plot_cells(cells, figure)
    print(f"{catalogue.REPRODUCTIONS[name].__doc__} Published values are in parentheses.\n")
    print(format_markdown(cells))
