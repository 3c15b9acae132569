from cython_ext.containers.arrays import Floats, Integers

def replace_nearest_rows(
    rows: Integers, fitness: Floats, new_rows: Integers, new_fitness: Floats, window: int, seed: int
) -> None: ...
