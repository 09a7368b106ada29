import pytest

from triplemint.common.algebra.field import integers
from triplemint.online.backends.unauthenticated import RawShares
from triplemint.online.compiler.circuit import Wire
from triplemint.online.compiler.exact.bits import MaskedOpening


@pytest.fixture
def masks_must_cover(monkeypatch):
    """Fail a simulation in which a value is wider than its mask allows. Its result would be right, but would leak."""
    mask = MaskedOpening.__init__

    def watched(self, x, width, used=None):
        def check(value):
            assert not isinstance(value, RawShares) or max(integers(value.values)) < 2**width
            return value

        mask(self, Wire(x.circuit, "local", (x,), x.size, x.secret, check), width, used)
        assert self.length == width + x.circuit.security

    monkeypatch.setattr(MaskedOpening, "__init__", watched)
