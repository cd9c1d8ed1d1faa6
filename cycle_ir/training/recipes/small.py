"""The small network: IRNet's attention, the subject from masks, and the classes from boxes."""

from pathlib import Path
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from PIL import Image

from cycle_ir.errors import InputError
from cycle_ir.image.pixels import make_thumbnail
from cycle_ir.models import Params
from cycle_ir.models.detector import Detector, DetectorOutputs
from cycle_ir.models.detector_layers import CLASS_NAMES, SIDE_MULTIPLE
from cycle_ir.models.detector_weights import SHIPPED, init_detector, load_detector, save_detector
from cycle_ir.models.dino import WIDTH, load_dinov2
from cycle_ir.models.irnet import IRNet
from cycle_ir.models.irnet_weights import load_params
from cycle_ir.models.teacher import FeatureProjection, TeacherDecoder, extract_teacher_features
from cycle_ir.training.data.coco import HEADS, SUBJECT
from cycle_ir.training.data.crops import Scene, sample_annotated_crop
from cycle_ir.training.data.sources import Photo
from cycle_ir.training.data.synthetic_text import load_fonts
from cycle_ir.training.losses import detection
from cycle_ir.training.losses.detection import CellTargets, stack_map_logits
from cycle_ir.training.recipes.base import Arrays, Batch, Recipe

_LOSS_WEIGHTS = {"attention": 6.0, "boxes": 0.6, "enclosed": 0.15, "mirror": 5.0, "features": 3.0}
_WARMUP_STEPS = 300
_JOIN_PROBABILITY = 0.15  # that an example is made of two images
# One example in this many gets the two losses that cost another forward pass: attention and mirror.
_SAMPLE_INTERVAL = 8


def _make_scene(photo: Photo) -> Scene:
    assert photo.boxes is not None
    pixels, size = photo.pixels, (photo.pixels.shape[0], photo.pixels.shape[1])
    if photo.profile or pixels.dtype != np.uint8 or pixels.shape[2] != 3:
        pixels = make_thumbnail(pixels, size, photo.profile)
    if photo.mask is None:
        return Scene(Image.fromarray(pixels), Image.new("L", size[::-1]), photo.boxes)
    levels = photo.mask[..., 0]
    mask = Image.fromarray((levels > levels.max() / 2) * np.uint8(255))
    return Scene(Image.fromarray(pixels), mask.resize(size[::-1]), photo.boxes)


class SmallRecipe(Recipe):
    """With `teacher`, a decoder on DINOv2 is trained alongside, and fills the labels' gaps."""

    defaults: ClassVar[dict[str, Any]] = {
        "batch": 16,
        "size": (192, 256),
        "reuse": 1,
        "steps": 26_000,
    }
    options = ("boxes", "fonts", "masks", "teacher")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.config.boxes:
            raise InputError("the small recipe needs --boxes, a file in COCO's format")
        if any(side % SIDE_MULTIPLE for side in self.config.size):
            height, width = self.config.size
            raise InputError(f"size must be in multiples of {SIDE_MULTIPLE}, not {width}x{height}")

    def check_new_run(self) -> None:
        if not self.config.masks:
            raise InputError(
                "the small recipe needs --masks, a directory of subject masks named as the photos"
            )

    def make_schedule(self, total_steps: int) -> optax.Schedule:
        rate, warmup = self.config.learning_rate, min(_WARMUP_STEPS, total_steps // 10)
        return optax.warmup_cosine_decay_schedule(rate / 30, rate, warmup, max(total_steps, 1))

    def load_frozen_params(self, vgg: str | None) -> Params:
        load_fonts(self.config.fonts)  # unusable fonts fail before the run starts
        teacher = {"dinov2": load_dinov2()} if self.config.teacher else {}
        return {"irnet": load_params(vgg=vgg)} | teacher

    def init_params(self) -> Params:
        init = SHIPPED if self.config.init == "shipped" else self.config.init
        params = load_detector(init) if init else init_detector(self.config.seed)
        if not self.config.teacher:
            return params

        def init_teacher(key: Array) -> Params:
            images = jnp.zeros((1, SIDE_MULTIPLE, SIDE_MULTIPLE, 3))
            features = Detector().apply({"params": params}, images)[1]
            return {
                "teacher": TeacherDecoder().init(key, jnp.zeros((1, 2, 2, 4 * WIDTH)), images),
                "projection": FeatureProjection().init(key, features),
            }

        return params | jax.jit(init_teacher)(jax.random.key(self.config.seed))

    def count_photos(self, rng: np.random.Generator) -> int:
        return 1 + (rng.random() < _JOIN_PROBABILITY)

    def make_example(self, rng: np.random.Generator, photo: Photo, *others: Photo) -> Batch:
        scenes = [_make_scene(each) for each in (photo, *others)]
        return sample_annotated_crop(rng, scenes, self.config.size, self.config.fonts)

    def prepare_batch(self, frozen: Params, batch: Arrays) -> Arrays:
        images, masks = batch["image"] / 255, batch["mask"] / 255
        labelled = images[::_SAMPLE_INTERVAL]
        count, height, width, _ = labelled.shape
        labelled = jax.image.resize(labelled, (count, height // 2, width // 2, 3), "linear")
        attention = IRNet(self.dtype).apply({"params": frozen["irnet"]}, labelled)
        attention = jax.image.resize(jnp.asarray(attention), (count, *masks.shape[1:]), "linear")
        prepared = batch | jax.vmap(detection.compute_cell_targets)(batch["boxes"], masks)._asdict()
        if not self.config.masks:  # a run begun in checkpoint format 2: imitate the attention
            for name, values in (("coverage", attention), ("validity", 1)):
                prepared[name] = prepared[name].at[::_SAMPLE_INTERVAL, SUBJECT].set(values)
        if self.config.teacher:
            features = extract_teacher_features(frozen["dinov2"], images.astype(self.dtype))
            prepared["teacher_features"] = features
        return prepared | {"attention": attention}

    def _run_detector(self, trained: Params, images: Array) -> tuple[DetectorOutputs, Array]:
        return Detector(self.dtype).apply({"params": trained}, images)  # type: ignore[return-value]

    def _compute_detection_losses(
        self, outputs: DetectorOutputs, targets: CellTargets, boxes: Array
    ) -> Arrays:
        logits = stack_map_logits(outputs)
        return {
            "maps": detection.compute_map_loss(logits, targets.coverage, targets.validity),
            "boxes": detection.compute_box_loss(outputs.box_offsets, *targets[2:]),
            "enclosed": jax.vmap(detection.compute_enclosed_head_loss)(logits[:, HEADS], boxes),
        }

    def compute_losses(
        self, trained: Params, frozen: Params, prepared: Arrays, variant: None
    ) -> Arrays:
        images, boxes, count = prepared["image"] / 255, prepared["boxes"], len(prepared["image"])
        targets = CellTargets(*(prepared[name] for name in CellTargets._fields))
        mirrored_images = images[::_SAMPLE_INTERVAL, :, ::-1]
        outputs, features = self._run_detector(trained, jnp.vstack([images, mirrored_images]))
        mirrored = stack_map_logits(outputs)[count:, ..., ::-1]
        outputs = DetectorOutputs(*(array[:count] for array in outputs))
        losses: Arrays = {}
        if self.config.teacher:
            tokens = prepared["teacher_features"]
            teacher: Any = TeacherDecoder(self.dtype).apply(trained["teacher"], tokens, images)
            terms = self._compute_detection_losses(teacher, targets, boxes)
            losses["teacher"] = jnp.stack([_LOSS_WEIGHTS.get(n, 1) * terms[n] for n in terms]).sum(
                0
            )
            teacher = jax.lax.stop_gradient(teacher)
            targets = detection.add_pseudo_labels(targets, teacher, self.config.teacher)
            actual: Any = FeatureProjection(self.dtype).apply(
                trained["projection"], features[:count]
            )
            expected = jax.image.resize(tokens[..., -WIDTH:], actual.shape, "linear")
            # Centred, since every token shares a large constant component.
            expected = expected.astype(jnp.float32) - expected.mean(axis=(0, 1, 2), keepdims=True)
            distance = optax.cosine_distance(actual.astype(jnp.float32), expected, epsilon=1e-6)
            losses["features"] = distance.mean(axis=(1, 2))

        losses |= self._compute_detection_losses(outputs, targets, boxes)
        sample = DetectorOutputs(*(array[::_SAMPLE_INTERVAL] for array in outputs))
        errors = {
            "mirror": jax.nn.sigmoid(stack_map_logits(sample)) - jax.nn.sigmoid(mirrored),
            "attention": jax.nn.sigmoid(sample.attention) - prepared["attention"],
        }
        losses |= {name: jnp.full(count, jnp.square(each).mean()) for name, each in errors.items()}
        return {name: _LOSS_WEIGHTS.get(name, 1) * loss for name, loss in losses.items()}

    def render_summaries(self, trained: Params, frozen: Params, prepared: Arrays) -> Arrays:
        outputs, _ = self._run_detector(trained, prepared["image"] / 255)
        logits = {"attention": outputs.attention, "subject": outputs.subject}
        logits |= dict(zip(CLASS_NAMES, outputs.classes.swapaxes(0, 1), strict=True))
        maps = {name: jax.nn.sigmoid(cells)[..., None] for name, cells in logits.items()}
        return {"photo": prepared["image"] / 255} | maps

    def export_weights(self, path: Path, trained: Params) -> None:
        save_detector(path, trained)
