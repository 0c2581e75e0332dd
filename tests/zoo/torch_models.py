"""PyTorch architectures. Their converter writes transposes, and composites with their decompositions."""

import litert_torch
import torch
from litert_torch.hlfb import StableHLOCompositeBuilder
from torch import nn
from torch.nn import functional


class Function(nn.Module):
    def __init__(self, function, *modules):
        super().__init__()
        self.function = function
        self.parts = nn.ModuleList(modules)

    def forward(self, x):
        return self.function(x, *self.parts)


def apply_composite(name, function, *inputs, **attributes):
    builder = StableHLOCompositeBuilder(name, attributes or None)
    marked = builder.mark_inputs(*inputs)
    return builder.mark_outputs(function(*marked) if len(inputs) > 1 else function(marked))


def build_torch_classifier():
    layers = [nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.Hardswish(), nn.MaxPool2d(3, 2, 1)]
    layers += [nn.Conv2d(16, 32, 3, groups=16), nn.SiLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(32, 32)), (1, 3, 32, 32)


def build_torch_segmenter():
    layers = [nn.Conv2d(3, 16, 3, 2, 1), nn.GroupNorm(4, 16), nn.GELU("tanh"), nn.AvgPool2d(2)]
    layers += [nn.ConvTranspose2d(16, 4, 2, 2), nn.Upsample(scale_factor=2, mode="bilinear")]
    return nn.Sequential(*layers), (1, 3, 32, 32)


def build_torch_encoder():
    return nn.TransformerEncoderLayer(32, 4, 64, 0, "gelu", batch_first=True), (1, 12, 32)


def build_torch_lstm():
    return Function(lambda x, lstm: lstm(x)[0], nn.LSTM(32, 16, batch_first=True)), (1, 4, 32)


def build_torch_decoder():
    """Return a language model's decoder block, with the composites that Google's converters mark."""

    def apply_rms_norm(x):
        return apply_composite(
            "odml.rms_norm", lambda x: x * (x.square().mean(-1, True) + 1e-6).rsqrt(), x, epsilon=1e-6
        )

    def apply_attention(q, k, v, mask):
        heads = (tensor.transpose(1, 2) for tensor in (q, k, v))
        return functional.scaled_dot_product_attention(*heads, attn_mask=mask).transpose(1, 2)

    def apply_block(x, qkv, gate, up, down):
        q, k, v = qkv(apply_rms_norm(x)).reshape(1, 8, 12, 16).chunk(3, 2)
        mask = torch.full((1, 1, 8, 8), -1e4).triu(1)
        x = x + apply_composite(
            "odml.scaled_dot_product_attention", apply_attention, q, k, v, mask, scale=0.25
        ).flatten(2)
        return x + down(functional.silu(gate(apply_rms_norm(x))) * up(x))

    sizes = [(64, 192), (64, 32), (64, 32), (32, 64)]
    return Function(apply_block, *(nn.Linear(*size, bias=False) for size in sizes)), (1, 8, 64)


def build_torch_composite():
    return Function(lambda x: apply_composite("zoo.mish", lambda x: x * functional.softplus(x).tanh(), x)), (
        2,
        40,
    )


def convert_model(name, batch_sizes=(1,)):
    """Convert architecture `name` to TensorFlow Lite, with a signature for each of `batch_sizes`."""
    torch.manual_seed(0)
    module, shape = globals()[f"build_{name}"]()
    converter = litert_torch
    for batch in batch_sizes:
        signature = "serving_default" if batch == 1 else f"batch_{batch}"
        converter = converter.signature(signature, module.eval(), (torch.rand(batch * shape[0], *shape[1:]),))
    return bytes(converter.convert().model_content())
