from cython_ext.solvers.clause_walk import ClauseWalk

class WeightingWalk(ClauseWalk):
    weight_decay_steps: float
    multiplier_increment: float
