"""What the handling of a sample adds to its counts, and which a comparison would take for biology.

``tissue`` surveys the file's cell types and each sample's whole tissue. ``partners`` and ``discovery`` say what a
foreign cell would look like, from those types or from the cells' own structure, and ``foreign`` finds such cells.
``ambient`` estimates each sample's ambient RNA, ``depth`` what fewer counts do to delta, and ``reads`` recognises
counts that have no UMIs. ``surroundings`` and ``screening`` run the passes, and ``handling`` keeps what they found.
"""
