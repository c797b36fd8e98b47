"""ClusPro: several prototypes per primitive, clustered online."""
