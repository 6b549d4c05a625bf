from fastpca._core.tally import Scaling

class Widths:
    least_variance: float
    most_variance: float
    least_factor: float
    most_factor: float
    least_floor: float
    most_noise: float
    rounding: float
    def __init__(self, scaling: Scaling, noise: float, sum_noise: float) -> None: ...
    def may_hide(self, variance: float) -> bool: ...
