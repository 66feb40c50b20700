"""One stack gets one status and the same codes, however it reaches gpuenv."""

import pytest
from agreement import stacks

PATHS = (
    *(stacks.by_requirements, stacks.by_environment_yml, stacks.by_pyproject),
    *(stacks.by_dockerfile, stacks.by_prefix, stacks.by_log),
)


@pytest.mark.parametrize("seed", range(60))
def test_every_path_agrees_with_the_flags(seed, tmp_path):
    stack = stacks.generate(seed)
    expected = stacks.by_flags(stack, tmp_path)
    assert {path.__name__: path(stack, tmp_path) for path in PATHS} == {
        path.__name__: expected for path in PATHS
    }, stack[1:]


@pytest.mark.parametrize("seed", range(60))
def test_the_conda_plugin_agrees_with_the_flags(seed, tmp_path):
    """conda's recipes settle the libraries and the caps, so the stack has the right ones."""
    stack = stacks.generate(seed)._replace(packages=())
    if stack.cuda:
        stack = stack._replace(cuda=stack.build.cuda, cudnn=stack.build.cudnn)
    assert stacks.by_conda_plugin(stack, tmp_path) == stacks.by_flags(stack, tmp_path), stack[1:]


def test_the_generated_stacks_meet_every_status_and_many_faults(tmp_path):
    outcomes = [stacks.by_flags(stacks.generate(seed), tmp_path) for seed in range(60)]
    assert {status for status, _ in outcomes} == {"ok", "risky", "fails"}
    assert len(set().union(*(codes for _, codes in outcomes))) >= 7
