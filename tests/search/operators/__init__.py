"""For each operator, a function that adds it to a graph with random settings and defines its result."""

from tests.search.operators import elementwise, linear, movement, special, windows

GENERATORS = {
    **elementwise.GENERATORS,
    **linear.GENERATORS,
    **movement.GENERATORS,
    **special.GENERATORS,
    **windows.GENERATORS,
}
"""By operator name. Each takes a GraphBuilder and that name."""
