"""Random programs give what they do on TFF's own runtime."""

import pytest
from random_programs import Generator
from runtimes import assert_same, on_hansa, on_tff


@pytest.mark.parametrize("seed", range(500))
def test_a_random_program(seed):
    program, arguments = Generator(seed, for_tff=True).program()
    with on_tff():
        expected = program(*arguments)
    generator = Generator(seed)
    program, arguments = generator.program()
    with on_hansa():
        assert_same(program(*generator.shuffled(arguments)), expected)
