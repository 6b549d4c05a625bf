"""The kernel tests again, on each of the other builds that this CPU can run."""

from pathlib import Path

import pytest

from fastpca._runtime import native as dispatch

KERNEL_TESTS = Path(__file__).with_name("test_kernels.py")
BUILDS = {name.removesuffix("+dot") for name in dispatch.available}


@pytest.mark.parametrize("name", sorted(BUILDS - {dispatch.instruction_set.removesuffix("+dot")}))
def test_kernels_of_another_instruction_set(name, run_python):
    code = f"""
        import sys, fastpca, pytest
        fastpca.show_config()
        sys.exit(pytest.main([{str(KERNEL_TESTS)!r}, "-q", "-x", "-p", "no:cacheprovider"]))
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
