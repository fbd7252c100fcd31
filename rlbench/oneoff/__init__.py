"""Measurements that need no config file and no Snakemake."""
