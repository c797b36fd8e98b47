"""CompCos: cosines in a joint space, with feasibility margins for the open world."""
