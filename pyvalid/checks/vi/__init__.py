"""``vi_check``: where can variational inference stand in for MCMC?"""
