from fastpca._core.tally import Scaling
from fastpca._solvers.problem import Settings, Solution
from fastpca._sources import Source

def solve(source: Source, settings: Settings, scaling: Scaling) -> Solution: ...
