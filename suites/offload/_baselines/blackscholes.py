"""As array expressions."""

import importlib
from typing import Any

import numpy as np
from portamark_suites.offload.blackscholes import RATE, VOLATILITY

import portamark as pm


@pm.baseline("numpy")
@pm.baseline("cupy", on="cupy")
def blackscholes(call: Any, put: Any, spot: Any, strike: Any, years: Any) -> Any:
    library = "scipy" if isinstance(spot, np.ndarray) else "cupyx.scipy"
    ndtr = importlib.import_module(f"{library}.special").ndtr
    spread = VOLATILITY * np.sqrt(years)
    d1 = (np.log(spot / strike) + (RATE + VOLATILITY**2 / 2) * years) / spread
    n1, n2 = ndtr(d1), ndtr(d1 - spread)
    discounted = strike * np.exp(-RATE * years)
    np.subtract(spot * n1, discounted * n2, out=call)
    np.subtract(discounted * (1 - n2), spot * (1 - n1), out=put)
    return call
