"""TMN: a network of small modules, wired anew for each pair."""
