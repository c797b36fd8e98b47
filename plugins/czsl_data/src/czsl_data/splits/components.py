"""Connected components: rows that are linked, directly or through others, form one group."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray


def component_roots(count: int, links: Sequence[tuple[int, int]]) -> NDArray[np.int64]:
    """Return [count] the lowest index in each item's component. A link joins two indices."""
    if not links:
        return np.arange(count)
    # Imported here, since every command that opens a run imports this module.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    starts, ends = np.array(links, np.int32).T
    graph = coo_array((np.ones(len(links), bool), (starts, ends)), shape=(count, count))
    _, component_of = connected_components(graph, directed=False)
    _, lowest = np.unique(component_of, return_index=True)
    return lowest[component_of]


def group_ids(count: int, keys: Sequence[Sequence[Hashable]]) -> NDArray[np.int64]:
    """Return [count] group ids, numbered in the order of each group's first row.

    Rows that have the same non-empty value in any of the lists `keys` are in one group.
    """
    links = []
    for values in keys:
        first_rows: dict[Hashable, int] = {}
        for row, value in enumerate(values):
            if value in first_rows:
                links.append((row, first_rows[value]))
            elif value:
                first_rows[value] = row
    return np.unique(component_roots(count, links), return_inverse=True)[1]
