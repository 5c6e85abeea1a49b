"""The multi-sample model's default engine, in NumPy alone.

``marginals`` gives the posterior of any contrast by quadrature, with a diagnostic. ``exact`` is the Markov chain that
reruns the genes which fail it, ``estimates`` does both for every gene, and ``engine`` makes a Fit of the result.
"""
