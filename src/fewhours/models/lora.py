"""LoRA fine-tuning with PEFT."""

from collections.abc import Generator, Iterable
from contextlib import contextmanager

from torch import nn


@contextmanager
def use_lora_adapters(
    network: nn.Module, rank: int, modules: Iterable[nn.Module], extra_parameters: Iterable[nn.Parameter]
) -> Generator[None]:
    """Inside the block, train only `extra_parameters` and adapters on the trainable linear `modules`.

    The adapters are merged on exit, so loading the saved model does not need PEFT.
    """
    from peft import LoraConfig, LoraModel
    from peft.helpers import disable_input_dtype_casting

    layers = {module for module in modules if isinstance(module, nn.Linear) and module.weight.requires_grad}
    target_names = [name for name, module in network.named_modules() if module in layers]
    extra_parameters = list(extra_parameters)
    config = LoraConfig(r=rank, lora_alpha=rank, target_modules=target_names)
    lora_model = LoraModel(network, config, "default")
    for parameter in extra_parameters:
        parameter.requires_grad_(True)
    # Under autocast, PEFT would copy every input to fp32 before it is cast back to half precision.
    with disable_input_dtype_casting(lora_model):
        yield
    lora_model.merge_and_unload()
