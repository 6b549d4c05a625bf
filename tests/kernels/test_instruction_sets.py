"""The kernel and accuracy tests again, on each of the other builds that this CPU can run."""

from pathlib import Path

import pytest

from fastpca._runtime import native as dispatch

HERE = Path(__file__).parent


@pytest.mark.parametrize("name", [name for name in dispatch.available if name != dispatch.instruction_set])
def test_kernels_of_another_instruction_set(name, run_python):
    files = ["test_exact_integers.py", "test_cheap_products.py"]
    if not name.endswith("+dot") and name + "+dot" != dispatch.instruction_set:  # "+dot" changes only integer tiles
        files += ["test_kernels.py", "test_element_types.py", "test_gaps.py", "test_eigen.py"]
        files += [f"../accuracy/test_{topic}.py" for topic in ("accuracy", "rank", "long_sums", "realistic", "margins")]
    code = f"""
        import sys, fastpca, pytest
        fastpca.show_config()
        options = ["-q", "-x", "-p", "no:cacheprovider", "--shipped-constants"]
        sys.exit(pytest.main([*{[str((HERE / file).resolve()) for file in files]!r}, *options]))
    """
    assert f"kernels: {name} " in run_python(code, FASTPCA_ISA=name, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")


def test_an_unknown_instruction_set_is_refused(run_python):
    code = """
        try:
            import fastpca
        except ValueError as error:
            print(error)
    """
    assert "FASTPCA_ISA='mmx' cannot run here" in run_python(code, FASTPCA_ISA="mmx")
