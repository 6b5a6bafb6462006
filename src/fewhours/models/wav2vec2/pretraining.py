"""The contrastive and diversity losses of wav2vec 2.0 (Baevski et al., arXiv 2006.11477)."""

from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import Wav2Vec2ForPreTraining

from fewhours.errors import UserError
from fewhours.models.checkpoints import translate_load_errors
from fewhours.models.ctc_network import CtcNetwork
from fewhours.models.pretraining import MaskedExample, PretrainingLoss, PretrainingTask, compute_perplexity
from fewhours.models.wav2vec2.network import Wav2Vec2Encoder

INITIAL_TEMPERATURE, FINAL_TEMPERATURE = 2.0, 0.5


class ContrastiveTask(PretrainingTask):
    """Distinguishes a masked frame's quantized features from those of the clip's other masked frames."""

    span_frames = 10
    spans_per_frame = 0.065

    def __init__(self, network: CtcNetwork, checkpoint: Path) -> None:
        super().__init__()
        with translate_load_errors(checkpoint):
            model, report = Wav2Vec2ForPreTraining.from_pretrained(
                checkpoint, config=network.encoder.config, dtype="float32", output_loading_info=True
            )
        if any(key.startswith(("quantizer", "project_")) for key in report["missing_keys"]):
            raise UserError(
                "the checkpoint has no quantizer weights, which pre-training needs. Set `model` to the "
                "pretrained checkpoint that it was fine-tuned from, such as facebook/wav2vec2-xls-r-300m.",
                code="missing_quantizer",
                path=checkpoint,
                parameter="model",
            )
        self.code_projection, self.codevectors = model.quantizer.weight_proj, model.quantizer.codevectors
        self.target_projection, self.context_projection = model.project_q, model.project_hid
        is_pre_norm = model.config.do_stable_layer_norm
        self.final_layer_norm = model.wav2vec2.encoder.layer_norm if is_pre_norm else nn.Identity()
        # Its gradient would require backpropagation through the frozen layers.
        self.mask_embedding = model.wav2vec2.masked_spec_embed.requires_grad_(not network.frozen_layer_count)

    def get_pretrained_parameters(self) -> Iterable[nn.Parameter]:
        """Exclude the context projection, which must adapt to a lower layer than it was trained on."""
        excluded = set(self.context_projection.parameters())
        return [parameter for parameter in self.parameters() if parameter not in excluded]

    def embed(self, encoder: Wav2Vec2Encoder, example: MaskedExample) -> Tensor:
        projected = encoder.projection(example.features)[0]
        masked = torch.where(example.mask[:, None], self.mask_embedding, projected)
        return encoder.add_position_embeddings(masked)

    def compute_loss(
        self, encoder: Wav2Vec2Encoder, example: MaskedExample, context: Tensor, progress: float
    ) -> PretrainingLoss:
        config, generator = encoder.config, torch.Generator().manual_seed(example.seed)
        features = encoder.projection.layer_norm(example.features[example.mask])
        code_logits = self.code_projection(features).float().unflatten(1, (config.num_codevector_groups, -1))
        one_hot = self._sample_codes(code_logits, generator, progress)
        codevectors = self.codevectors[0].unflatten(0, code_logits.shape[1:])
        targets = self.target_projection(torch.einsum("fge,ged->fgd", one_hot, codevectors).flatten(1))
        context = self.context_projection(self.final_layer_norm(context))
        similarity = (functional.normalize(context) @ functional.normalize(targets).T).float()

        frame_count, codes = len(code_logits), one_hot.argmax(-1)
        positives = torch.arange(frame_count)[:, None]
        offsets = torch.randint(1, frame_count, (frame_count, config.num_negatives), generator=generator)
        negatives = ((positives + offsets) % frame_count).to(codes.device)
        positives = positives.to(codes.device)
        # A frame with the same codes as the positive is not a valid negative.
        is_duplicate = (codes[negatives] == codes[positives]).all(-1)
        negative_similarity = similarity.gather(1, negatives).masked_fill(is_duplicate, -torch.inf)
        logits = torch.cat([similarity.gather(1, positives), negative_similarity], 1)
        contrastive_loss = -(logits / config.contrastive_logits_temperature).log_softmax(1)[:, 0].sum()
        # Computed per clip, so that the loss does not depend on how clips are batched.
        diversity_loss = 1 - compute_perplexity(code_logits.softmax(-1).sum(0)).sum() / code_logits[0].numel()
        loss = contrastive_loss + config.diversity_loss_weight * diversity_loss * frame_count
        return PretrainingLoss(loss, one_hot.detach().sum(0).clamp(min=0))

    def _sample_codes(self, logits: Tensor, generator: torch.Generator, progress: float) -> Tensor:
        """Return a one-hot code per codebook: straight-through Gumbel-softmax in training, else argmax."""
        if self.training:
            temperature = INITIAL_TEMPERATURE * (FINAL_TEMPERATURE / INITIAL_TEMPERATURE) ** progress
            gumbel_noise = -torch.empty(logits.shape).exponential_(generator=generator).log()
            logits = (logits + gumbel_noise.to(logits.device)) / temperature
        probabilities = logits.softmax(-1)
        one_hot = functional.one_hot(probabilities.argmax(-1), probabilities.shape[-1])
        return one_hot + probabilities - probabilities.detach()
