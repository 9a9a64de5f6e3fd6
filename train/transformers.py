"""Trunks made of DINOv2-small. They take and return what those of `train.trunks` do."""

import re
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from engines.geometry import STRIDE, WINDOW
from train.trunks import FAST_WIDTH, backbone, conv_block, fold_norms, frozen_stem, mobilenet

#: The whole transformer sees each window at this size, which is 18 x 12 patches.
WHOLE_INPUT = (252, 168)
#: A guided transformer has this many of the 12 blocks, and does not train the first few.
GUIDED_BLOCKS, FROZEN_BLOCKS = 8, 2
#: It trains on this share of the windows without its guide. Otherwise it leans on it, and learns nothing.
UNGUIDED_SHARE = 0.3


def _dinov2(weights: str, **options: Any) -> Any:
    vit = backbone("vit_small_patch14_dinov2.lvd142m", weights, **options)
    frozen_stem(vit, vit.patch_embed.proj)
    return vit


def _as_map(vit: Any, tokens: Tensor) -> Tensor:
    return tokens[:, 1:].unflatten(1, vit.patch_embed.grid_size).permute(0, 3, 1, 2)


class Transformer(nn.Module):
    """All of it. It is too slow to track with, but learns from few samples, and so makes a teacher."""

    def __init__(self, weights: str, width: int) -> None:
        super().__init__()
        self.vit = vit = _dinov2(weights, img_size=WHOLE_INPUT, drop_path_rate=0.15)
        self.coarse_width = vit.embed_dim
        self.narrow = conv_block(vit.embed_dim, 4 * width)
        self.mix8 = nn.Sequential(conv_block(width, width, 3), conv_block(width, width, 3))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.vit.forward_features(functional.interpolate(images, WHOLE_INPUT, mode="bilinear"))
        patches = _as_map(self.vit, tokens)
        fine, cells = functional.pixel_shuffle(self.narrow(patches), 2), [side // STRIDE for side in WINDOW]
        return self.mix8(functional.interpolate(fine, cells, mode="bilinear")), patches


class RowBlock(nn.Module):
    """One of timm's blocks, on all the tokens of a batch as the rows of one matrix.

    So its weights are exported as they are stored, and nothing stands between a product and what can fuse with it.
    """

    def __init__(self, block: Any, tokens: int) -> None:
        super().__init__()
        self.norm1, self.attn, self.ls1 = block.norm1, block.attn, block.ls1
        self.norm2, self.mlp, self.ls2 = block.norm2, block.mlp, block.ls2
        self._tokens = tokens

    def forward(self, rows: Tensor) -> Tensor:
        attn = self.attn
        triples = attn.qkv(self.norm1(rows)).view(-1, self._tokens, 3, attn.num_heads, attn.head_dim)
        queries, keys, values = triples.permute(2, 0, 3, 1, 4).unbind()
        if rows.is_cuda:
            heard = functional.scaled_dot_product_attention(queries, keys, values)
        else:  # where that has slow gradients
            heard = (queries @ keys.mT * attn.scale).softmax(-1) @ values
        rows = rows + self.ls1(attn.proj(heard.transpose(1, 2).reshape(-1, rows.shape[1])))
        return rows + self.ls2(self.mlp(self.norm2(rows)))


class GuidedTransformer(nn.Module):
    """The first blocks, correcting a `guide` that is frozen: a trained trunk of the fast size.

    The guide places joints finely, so that the transformer can do with few, large patches. The features
    of both are returned, the guide's first.
    """

    def __init__(self, weights: str, width: int) -> None:
        super().__init__()
        self.guide = mobilenet("random", FAST_WIDTH)
        fold_norms(self.guide.eval())
        self.vit = vit = _dinov2(weights, img_size=WINDOW, patch_size=2 * STRIDE)
        vit.blocks = nn.Sequential(*(RowBlock(block, vit.pos_embed.shape[1]) for block in vit.blocks[:GUIDED_BLOCKS]))
        for frozen in (self.guide, vit.blocks[:FROZEN_BLOCKS], vit.pos_embed, vit.cls_token):
            frozen.requires_grad_(False)
        self.coarse_width, own = self.guide.coarse_width + vit.embed_dim, width - FAST_WIDTH
        self.hint = nn.Sequential(nn.Conv2d(FAST_WIDTH, vit.embed_dim, 2, 2, bias=False), nn.BatchNorm2d(vit.embed_dim))
        nn.init.constant_(self.hint.get_parameter("1.weight"), 0.01)  # so that the transformer starts undisturbed
        # A batch norm here would hide a constant in the tokens, which then grows until it drowns them.
        self.narrow, self.beside = nn.Conv2d(vit.embed_dim, 4 * own, 1), nn.Conv2d(FAST_WIDTH, own, 1)
        self.mix8 = nn.Sequential(nn.ReLU(), nn.Conv2d(own, own, 3, padding=1), nn.ReLU())

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        vit, (guidance, coarse) = self.vit, self.guide(images)
        if self.training:
            kept = torch.rand(len(images), 1, 1, 1, device=images.device) >= UNGUIDED_SHARE
            guidance, coarse = guidance * kept, coarse * kept
        hints = functional.pad(self.hint(guidance).flatten(2).mT, (0, 0, 1, 0))
        rows = vit.blocks[:FROZEN_BLOCKS](vit._pos_embed(vit.patch_embed(images)).flatten(0, 1))
        rows = vit.blocks[FROZEN_BLOCKS:](rows + hints.flatten(0, 1))
        patches = _as_map(vit, vit.norm(rows).view(-1, *hints.shape[1:]))
        fine = self.mix8(functional.pixel_shuffle(self.narrow(patches), 2) + self.beside(guidance))
        return torch.cat([guidance, fine], 1), torch.cat([coarse, functional.avg_pool2d(patches, 2)], 1)


def rate_factor(name: str) -> float:
    """A weight's share of the learning rate. The transformer forgets unless it is small, the more so near the input."""
    if ".vit." not in name:
        return 1
    block = re.search(r"\.blocks\.(\d+)", name)
    return 0.07 * 0.87 ** (11 - int(block[1]) if block else 0 if ".norm." in name else 12)
