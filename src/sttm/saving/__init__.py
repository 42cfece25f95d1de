"""Saved fits: one netCDF file, with no pickle. docs/format.md describes it."""
