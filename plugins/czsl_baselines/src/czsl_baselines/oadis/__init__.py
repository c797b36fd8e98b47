"""OADis: attribute and object features from the affinity between two photos' cells."""
