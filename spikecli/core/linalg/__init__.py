"""Numerical tools that know nothing of the models: operators, quadrature, roots, iteration."""
