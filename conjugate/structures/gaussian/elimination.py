from conjugate.numerics.sparse import summing

__all__ = ["summing"]
