from fastpca._core.tally import Scaling
from fastpca._solvers.problem import Solution
from fastpca._solvers.settings import Settings
from fastpca._sources import Source

def solve(source: Source, settings: Settings, scaling: Scaling) -> Solution: ...
