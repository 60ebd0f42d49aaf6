import asyncio

from harness import TOOLS, play
from semantic_kernel import Kernel
from semantic_kernel.connectors.ai import FunctionChoiceBehavior, PromptExecutionSettings
from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
from semantic_kernel.functions import KernelArguments, kernel_function


def ask(script):
    kernel = Kernel(services=OpenAIChatCompletion("scripted"))
    kernel.add_functions("shop", list(map(kernel_function, TOOLS)))
    settings = PromptExecutionSettings(function_choice_behavior=FunctionChoiceBehavior.Auto())
    asyncio.run(kernel.invoke_prompt(script, arguments=KernelArguments(settings)))


play(ask)
