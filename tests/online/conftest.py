import pytest

from triplemint.common.field import integers
from triplemint.online.backends.clear import Plain
from triplemint.online.compiler.bits import Masked
from triplemint.online.compiler.circuit import Wire


@pytest.fixture
def masks_must_cover(monkeypatch):
    """Fails a simulation in which a value is wider than its mask allows for. Its result would be right, but leak."""
    mask = Masked.__init__

    def watched(self, x, width):
        def check(value):
            assert not isinstance(value, Plain) or max(integers(value.values)) < 2**width
            return value

        mask(self, Wire(x.circuit, "local", (x,), x.size, x.secret, check), width)
        assert self.r.size == x.size * (width + x.circuit.security)

    monkeypatch.setattr(Masked, "__init__", watched)
