"""KG-SP: separate classifiers, with feasibility from outside knowledge."""
