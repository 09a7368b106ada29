import pytest

from triplemint.common.algebra.group import use_kernel


@pytest.fixture(params=["ifma", "avx2", "portable", "emulated"])
def kernel(request):
    """Run the test's curve arithmetic on each kernel that this processor has."""
    try:
        use_kernel(request.param)
    except ValueError as missing:
        pytest.skip(str(missing))
    yield request.param
    use_kernel("auto")
