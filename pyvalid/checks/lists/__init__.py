"""``validate`` on a study: can its lists of genes be trusted?

Each question has a module, whose function ``ask`` gives a Finding: ``nuts``, ``basics``, ``misfit``, ``priors`` and
``planted``. The other labellings of the subjects are those of ``compare`` itself.
"""
