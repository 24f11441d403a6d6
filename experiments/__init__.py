"""The shipped experiments, method overlays and table specs, as YAML."""
