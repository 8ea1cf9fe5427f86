"""Every call that the release's Python package took is still taken."""

import inspect
import pkgutil
from inspect import Parameter

import pytest

from listing.build import RELEASE

BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@pytest.fixture(scope="module")
def package(build, tmp_path_factory):
    build.install_python_package(tmp_path_factory.mktemp("site"))


def parse(parameters):
    return inspect.signature(eval(f"lambda {parameters}: None"))


def names(signature, kinds):
    return [name for name, parameter in signature.parameters.items() if parameter.kind in kinds]


def required(signature):
    fixed = names(signature, BY_POSITION + BY_NAME)
    return {name for name in fixed if signature.parameters[name].default is Parameter.empty}


def takes_every_call_of(old, new):
    positional = names(old, BY_POSITION)
    return (
        names(new, BY_POSITION)[: len(positional)] == positional
        and set(names(old, BY_NAME)) <= set(names(new, BY_NAME))
        and required(new) <= required(old)
        and all(names(new, [kind]) for kind in VARIADIC if names(old, [kind]))
    )


@pytest.mark.parametrize("line", (RELEASE / "python-names.txt").read_text().splitlines())
def test_name_and_parameters(package, line):
    path, _, parameters = line.removesuffix(")").partition("(")
    found = pkgutil.resolve_name(path)
    if line.endswith(")"):
        assert takes_every_call_of(parse(parameters), inspect.signature(found))


@pytest.mark.parametrize(
    ("new", "is_compatible"),
    [
        ("a, b=0, more=0, *, c=0, d=0", True),
        ("a=0, b=0, c=0", True),
        ("a, renamed=0, *, c=0", False),
        ("a, inserted=0, b=0, *, c=0", False),
        ("a, b, *, c=0", False),
        ("a, b=0", False),
        ("a, /, b=0, *, c=0", False),
        ("a, b=0, *, c=0, needed", False),
    ],
)
def test_only_additions_are_compatible(new, is_compatible):
    assert takes_every_call_of(parse("a, b=0, *, c=0"), parse(new)) == is_compatible
