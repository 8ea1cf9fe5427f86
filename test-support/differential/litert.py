"""Runs a model in LiteRT. This can abort the process, so only a worker calls it."""

from collections.abc import Sequence

from ai_edge_litert.interpreter import Interpreter, OpResolverType

from .graph import Array

REFERENCE = OpResolverType.BUILTIN_REF
OPTIMIZED = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
XNNPACK = OpResolverType.BUILTIN


class Refused(Exception):
    """LiteRT does not run the model."""


def run(model: bytes, steps: Sequence[Sequence[Array]], kernels: object = REFERENCE) -> list[list[Array]]:
    """The outputs of each invocation of a freshly loaded model."""
    try:
        interpreter = Interpreter(model_content=model, experimental_op_resolver_type=kernels, num_threads=1)
        interpreter.allocate_tensors()
        inputs = [details["index"] for details in interpreter.get_input_details()]
        outputs = [details["index"] for details in interpreter.get_output_details()]
        answers = []
        for step in steps:
            for index, values in zip(inputs, step, strict=True):
                interpreter.set_tensor(index, values)
            interpreter.invoke()
            answers.append([interpreter.get_tensor(index) for index in outputs])
    except (RuntimeError, ValueError) as error:
        raise Refused(" ".join(str(error).split())) from error
    return answers
