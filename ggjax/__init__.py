"""Measure the robustness of point-cloud classifiers. Subpackages load only when they are imported."""

__version__ = "0.6.1"
