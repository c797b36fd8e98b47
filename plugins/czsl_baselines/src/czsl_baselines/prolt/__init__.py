"""ProLT: logit adjustment with a prior from the primitives' classifiers."""
