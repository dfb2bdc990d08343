import pytest

from hoped_solver.spaces.precision import one_blas_thread


@pytest.fixture(autouse=True)
def quiet_blas():
    """On a busy machine, BLAS threads that wait for each other make a small SVD many times slower."""
    with one_blas_thread():
        yield
