"""A whole run or check: what to do, in which order, and on which targets."""
