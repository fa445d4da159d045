"""The word mover's distance between documents. Needs scikit-learn."""

from kantor._extras import optional_imports

with optional_imports():
    from kantor.text._mover import WordFlow, WordMover
    from kantor.text._supervised import SupervisedWordMover

__all__ = ["SupervisedWordMover", "WordFlow", "WordMover"]
