"""Round a layer's weights so that the errors cancel on its inputs: GPTQ (Frantar et al., 2023) in its LDLQ form."""

import torch
from torch import Tensor

_DAMPING = 0.1  # of the mean input variance; the covariance is estimated from few rows for its width
_BLOCK_SIZE = 64


def round_weights(weight: Tensor, covariance: Tensor, max_level: int) -> Tensor:
    """Round `weight`, [outputs, inputs], to integers within ±`max_level`, for inputs with `covariance`.

    Columns are rounded in order of decreasing variance, and each compensates for the errors of the previous ones.
    """
    order = covariance.diagonal().argsort(descending=True)
    damped = covariance[order][:, order]
    damped.diagonal().add_(_DAMPING * damped.diagonal().mean().clamp(min=1e-12))
    upper = torch.linalg.cholesky(damped.flip(0, 1)).flip(0, 1)  # damped = upper @ upper.T
    feedback, columns = (upper / upper.diagonal()).T, weight.T[order]
    errors = torch.empty_like(columns)
    for start in range(0, len(columns), _BLOCK_SIZE):
        block = slice(start, start + _BLOCK_SIZE)
        targets = columns[block].addmm(feedback[block, :start], errors[:start])
        for index, target in enumerate(targets, start):
            compensated = target.addmv(errors[start:index].T, feedback[index, start:index])
            errors[index] = columns[index] - compensated.round().clamp(-max_level, max_level)
    return (columns - errors).round()[order.argsort()].T.to(torch.int8).contiguous()
