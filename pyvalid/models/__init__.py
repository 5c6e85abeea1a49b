"""Models: priors, simulator, likelihood and NumPyro program."""

SIZES = {"genes": 100, "cells": 50, "spikes": 10, "batches": 1}
"""Those of a simulated experiment, unless the user asks for others."""
